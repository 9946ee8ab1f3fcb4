"""The approval request that the agent sends to a front end, and the front end's answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from workbench.runs.blob_store import BlobStore
from workbench.runs.rows import Call
from workbench.runs.types import Change, Proposal
from workbench.settings.schema import Rule


@dataclass(frozen=True)
class Question:
    """A request to approve `proposal`. For batched file calls, `proposal` has the net change to each path."""

    run_id: str
    run_title: str
    workspace: str
    calls: list[Call]
    proposal: Proposal
    reason: str  # why approval is needed, as a sentence
    blobs: BlobStore
    rules: list[Rule] = field(default_factory=list)  # the rules that "Always allow" saves, without a scope


@dataclass(frozen=True)
class Answer:
    """The response to a `Question`. `feedback` is sent to the model whether or not it is `approved`."""

    approved: bool
    feedback: str = ""
    changes: list[Change] | None = None  # the changes to apply; None applies all proposed changes
    fields: dict[str, str] | None = None  # the editable fields, if the user edited any
    always: Literal["run", "workspace"] | None = None  # save the question's rules for this scope
    by: Literal["user", "mode", "recording"] = "user"
    reason: str = ""  # why it was decided, if `by` is not "user"


# The awaitable is cancelled when the turn stops. The front end must then dismiss the question.
Approver = Callable[[Question], Awaitable[Answer]]
