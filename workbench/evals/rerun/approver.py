"""Answer the approval requests of a rerun with the verdicts of the original run."""

from msgspec.structs import replace

from workbench.agent.approval_gate import format_rejection
from workbench.approval.requests import Answer, Question
from workbench.evals.rerun.recorded_run import RecordedRun
from workbench.runs.events import CallDecided, CallProposed
from workbench.runs.rows import Call
from workbench.runs.types import Change, Verdict, Version
from workbench.settings.rule_store import MemoryRuleStore
from workbench.settings.schema import Rule

AS_RECORDED_MESSAGE = "As in the original run."
UNRECORDED_VERDICT = Verdict("approved", "recording", "A rerun changes only a temporary copy of the files.")
UNANSWERED_VERDICT = Verdict("rejected", "recording", "The proposal was not answered in the original run.")


class RerunApprover:
    """An approver that repeats the recorded verdicts and approves calls that have none.

    The agent must use `rule_store`, which routes every call of a previously rejected tool to this approver.
    """

    def __init__(self, recorded_run: RecordedRun) -> None:
        self._recorded_run = recorded_run
        rejected_tool_names = {
            call.name for call in recorded_run.calls if any(map(_is_rejection, _get_call_verdicts(call)))
        }
        # Without these rules, reads and sandboxed commands that the original run rejected would be allowed.
        self.rule_store = MemoryRuleStore(Rule("ask", name) for name in sorted(rejected_tool_names))

    async def __call__(self, question: Question) -> Answer:
        verdicts = [self._get_recorded_verdict(call) for call in question.calls]
        feedback = next((verdict.feedback for verdict in verdicts if verdict.feedback), "")
        if all(map(_is_rejection, verdicts)):
            reason = format_rejection(verdicts[0]) if verdicts[0].by == "user" else verdicts[0].reason
            return Answer(False, feedback, by="recording", reason=reason)
        is_unrecorded = all(verdict is UNRECORDED_VERDICT for verdict in verdicts)
        reason = UNRECORDED_VERDICT.reason if is_unrecorded else AS_RECORDED_MESSAGE
        if question.proposal.effect != "change":
            # The recorded result already includes the user's edits and feedback.
            return Answer(True, by="recording", reason=reason)
        accepted_changes = _get_accepted_changes(question, verdicts)
        return Answer(True, feedback, accepted_changes, by="recording", reason=reason)

    def _get_recorded_verdict(self, call: Call) -> Verdict:
        """Return the next recorded verdict for `call`, which may make several proposals in sequence."""
        if (recorded_call := self._recorded_run.match_call(call)) is None:
            return UNRECORDED_VERDICT
        verdict_index = sum(isinstance(event, CallDecided) for event in call.events)
        return next(iter(_get_call_verdicts(recorded_call)[verdict_index:]), UNRECORDED_VERDICT)


def _get_call_verdicts(call: Call) -> list[Verdict]:
    """Return the verdicts on `call` in order. A final unanswered request counts as a rejection."""
    events = [event for event in call.events if isinstance(event, CallProposed | CallDecided)]
    verdicts = [event.verdict for event in events if isinstance(event, CallDecided)]
    if events and isinstance(last_event := events[-1], CallProposed) and last_event.question:
        verdicts.append(UNANSWERED_VERDICT)
    return verdicts


def _is_rejection(verdict: Verdict) -> bool:
    return verdict.decision == "rejected"


def _get_accepted_changes(question: Question, verdicts: list[Verdict]) -> list[Change]:
    """Return the changes in `question` that `verdicts` accept, including the user's amendments.

    Each file has the version produced by the last accepted call that changed it.
    """
    accepted_versions: dict[str, Version | None] = {}
    for call, verdict in zip(question.calls, verdicts, strict=True):
        if call.proposal and not _is_rejection(verdict):
            changes = call.proposal.changes if verdict.changes is None else verdict.changes
            accepted_versions |= {change.path: change.after for change in changes}
    return [
        replace(change, after=accepted_versions[change.path])
        for change in question.proposal.changes
        if change.path in accepted_versions
    ]
