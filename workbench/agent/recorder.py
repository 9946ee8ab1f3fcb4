"""Record one agent's events and tool results in the run log."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from workbench.common.errors import WorkbenchError
from workbench.common.formatting import join_paragraphs
from workbench.runs.events import CallFinished
from workbench.runs.log import LogWriteError
from workbench.runs.rows import Call
from workbench.runs.run import EventT, Run
from workbench.security.masking import mask_text
from workbench.tools.read_output import truncate_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EventRecorder:
    """Records events in `run` on behalf of one agent. A failed write raises LogWriteError."""

    run: Run
    agent_id: str  # MAIN, or the id of the call that started the subagent

    def record_event(self, event: EventT) -> EventT:
        """Record `event` with this recorder's `agent_id`, and return it as stored."""
        return self.run.record_event(replace(event, agent=self.agent_id))

    def record_result(self, result: CallFinished, max_bytes: int) -> None:
        """Record `result`, truncating text longer than `max_bytes` and storing the full text as a blob."""
        # Mask first: truncation could split a key, and a partial key would not be masked.
        data = mask_text(result.text).encode(errors="replace")
        if len(data) > max_bytes:
            try:
                digest = self.run.blobs.put_bytes(data)
            except OSError as error:
                raise LogWriteError(error) from error
            result = replace(result, text=truncate_output(data, digest, max_bytes), full_text=digest)
        self.record_event(result)

    @contextmanager
    def record_errors(self, calls: Iterable[Call], max_bytes: int) -> Iterator[None]:
        """Suppress an exception in the block, and record it as the result of each of `calls` that has none.

        LogWriteError and cancellation propagate. `max_bytes` is as for `record_result`.
        """
        try:
            yield
        except LogWriteError:
            raise
        except Exception as error:
            if isinstance(error, WorkbenchError | OSError):
                error_message = str(error)
            else:
                logger.exception("A tool failed unexpectedly")
                error_message = f"The tool failed unexpectedly: {type(error).__name__}: {error}"
            state = self.run.state
            for call in calls:
                if call.id in state.open_call_row_indexes:
                    text = join_paragraphs(get_call_output(state.get_call(call.id)), error_message)
                    self.record_result(CallFinished(call.id, "error", text), max_bytes)


def get_call_output(call: Call) -> str:
    """Return the output that `call` produced before its latest proposal, or "" if it has no proposal."""
    return call.proposal.output if call.proposal else ""
