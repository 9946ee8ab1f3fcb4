"""Obtain a verdict on each proposal, from the policy if it decides and otherwise from the approver."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from msgspec.structs import replace

from workbench.agent.recorder import EventRecorder
from workbench.approval.policy import Policy, PolicyDecision, evaluate_policy, get_active_rules, suggest_rules
from workbench.approval.requests import Approver, Question
from workbench.runs.events import CallProposed
from workbench.runs.rows import Call
from workbench.runs.run import Run
from workbench.runs.types import Proposal, Verdict
from workbench.settings.rule_store import RuleStore
from workbench.settings.schema import Mode

ProposedCall = tuple[Call, Proposal]

_DECISION_PRECEDENCE = ("deny", "ask", "allow")


@dataclass
class ApprovalGate:
    """Decides one agent's proposals using the current mode and rules, and calls `approver` when they ask."""

    run: Run
    workspace_root: str
    rule_store: RuleStore
    approver: Approver
    recorder: EventRecorder
    get_mode: Callable[[], Mode | Literal["all"]]  # the user can change the mode during a turn
    raise_if_cancelled: Callable[[], None]

    def get_policy(self) -> Policy:
        """Return the current mode and the rules that apply to this workspace and run."""
        rules = get_active_rules(self.rule_store.get_rules(), self.workspace_root, self.run.id)
        return Policy(self.get_mode(), rules)

    def evaluate_proposal(self, call: Call, proposal: Proposal) -> PolicyDecision:
        """Return the policy's decision on `proposal`, without recording it or calling the approver."""
        return evaluate_policy(call.name, proposal, self.get_policy())

    async def request_verdict(
        self, proposed_calls: list[ProposedCall], combined_proposal: Proposal
    ) -> Verdict:
        """Record the proposals in `proposed_calls` and return one verdict for all of them.

        The strictest policy decision applies. If it is "ask", this waits for the approver's answer on
        `combined_proposal`. The caller records the verdict. Raises CancelledError if the turn is stopping.
        """
        self.raise_if_cancelled()
        policy = self.get_policy()
        policy_decisions = [evaluate_policy(call.name, proposal, policy) for call, proposal in proposed_calls]
        effective_decision = min(
            policy_decisions, key=lambda policy_decision: _DECISION_PRECEDENCE.index(policy_decision.decision)
        )
        question_reason = effective_decision.reason if effective_decision.decision == "ask" else ""
        for call, proposal in proposed_calls:
            self.recorder.record_event(CallProposed(call.id, proposal, question_reason))
        if effective_decision.decision == "ask":
            verdict = await self._ask_approver(proposed_calls, combined_proposal, question_reason)
            self.raise_if_cancelled()
            # The user may have selected Read only mode, or added a rule, while the approval was pending.
            policy_decisions = [self.evaluate_proposal(call, proposal) for call, proposal in proposed_calls]
            denial = next(
                (
                    policy_decision
                    for policy_decision in policy_decisions
                    if policy_decision.decision == "deny"
                ),
                None,
            )
            if not denial:
                return verdict
            effective_decision = denial
        if effective_decision.decision == "allow":
            return Verdict("approved", effective_decision.source, effective_decision.reason)
        return Verdict("rejected", effective_decision.source, effective_decision.reason)

    async def _ask_approver(
        self, proposed_calls: list[ProposedCall], combined_proposal: Proposal, reason: str
    ) -> Verdict:
        """Request the approver's answer on `combined_proposal` and return it as a verdict.

        If the answer approves and sets `always`, the rules suggested for `proposed_calls` are saved.
        """
        run, workspace_root = self.run, self.workspace_root
        suggested_rule_lists = (suggest_rules(call.name, proposal) for call, proposal in proposed_calls)
        rules = list(dict.fromkeys(chain.from_iterable(suggested_rule_lists)))
        calls = [run.state.get_call(call.id) for call, _ in proposed_calls]
        question = Question(
            run.id, run.state.title, workspace_root, calls, combined_proposal, reason, run.blobs, rules
        )
        answer = await self.approver(question)
        if not answer.approved:
            return Verdict("rejected", answer.by, answer.reason, answer.feedback)
        if answer.always:
            scope = {"run": run.id} if answer.always == "run" else {"workspace": workspace_root}
            self.rule_store.add_rules([replace(rule, **scope) for rule in rules])
        amended_changes = None if answer.changes == combined_proposal.changes else answer.changes
        edited_fields = {
            name: text for name, text in (answer.fields or {}).items() if name in combined_proposal.editable
        }
        merged_fields = combined_proposal.fields | edited_fields
        amended_fields = None if merged_fields == combined_proposal.fields else merged_fields
        if amended_changes is None and amended_fields is None:
            return Verdict("approved", answer.by, answer.reason, answer.feedback)
        return Verdict("amended", answer.by, answer.reason, answer.feedback, amended_changes, amended_fields)


def format_rejection(verdict: Verdict) -> str:
    """Return the text that informs the model of the rejecting `verdict`."""
    if verdict.by != "user":
        return f"The call was not allowed. {verdict.reason}"
    retry_warning = "" if verdict.feedback else " Do not try it again unless they ask."
    return f"The user rejected this.{retry_warning}"


def format_feedback(verdict: Verdict) -> str:
    """Return the user's feedback in `verdict` as text for the model, or "" if there is none."""
    return f"The user says: {verdict.feedback}" if verdict.feedback.strip() else ""
