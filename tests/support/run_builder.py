"""Builds run logs event by event, with controlled timestamps."""

from msgspec.structs import replace

from workbench.runs.events import (
    FORMAT,
    CallDecided,
    CallFinished,
    CallProposed,
    CallStarted,
    Configured,
    MessageSent,
    RunCreated,
    StepFinished,
    StepStarted,
    TurnEnded,
    TurnStarted,
)
from workbench.runs.log import encode_line
from workbench.runs.run import Run, generate_run_id
from workbench.runs.types import Proposal, Usage, Verdict
from workbench.settings.schema import Limits

START_TIMESTAMP = 1_780_000_000.0


def build_tool_use(call_id, name, **arguments):
    """Return a `tool_use` content block."""
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


class RunBuilder:
    """Accumulates events on a simulated clock. All delays and durations are in seconds."""

    def __init__(self, *, has_timestamps=True):
        self.time = START_TIMESTAMP
        self.has_timestamps = has_timestamps
        self.events = []
        self.add_event(RunCreated(FORMAT, None))
        self.add_event(Configured("Be brief.", []))

    def add_event(self, event, delay=0.0):
        """Advance the clock by `delay`, append `event`, and return its seq."""
        self.time += delay
        time = self.time if self.has_timestamps else None
        self.events.append(replace(event, seq=len(self.events) + 1, time=time))
        return len(self.events)

    def add_user_message(self, text, delay=0.0):
        """Start a turn with the message `text`, and return the seq of `MessageSent`."""
        self.add_event(TurnStarted(Limits()), delay)
        return self.add_event(MessageSent(text))

    def add_response(self, *blocks, duration=2.0, agent="", **fields):
        """Add a step, and return the seq of `StepStarted`.

        A string in `blocks` becomes a text block, and `fields` go to `StepFinished`. The first token arrives
        after half of `duration`.
        """
        seq = self.add_event(StepStarted("claude-test", {"max_tokens": 100}, agent=agent))
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        first_token = self.time + duration / 2 if self.has_timestamps else None
        fields = {"usage": Usage(2000, 100), "cost": 0.02, "first_token": first_token} | fields
        self.add_event(StepFinished(blocks, agent=agent, **fields), duration)
        return seq

    def add_approval(self, call_id, proposal=None, *, wait_duration=3.0, verdict=None):
        """Add a proposal and, after `wait_duration`, its verdict. Return the seq of `CallProposed`."""
        seq = self.add_event(CallProposed(call_id, proposal or Proposal("change"), "It changes a file."))
        self.add_event(CallDecided(call_id, verdict or Verdict("approved", "user")), wait_duration)
        return seq

    def finish_call(self, call_id, text="ok", *, duration=1.0, outcome="ok", agent="", **fields):
        """Add `CallStarted` and, after `duration`, `CallFinished`. Return the seq of the latter."""
        self.add_event(CallStarted(call_id, agent=agent))
        return self.add_event(CallFinished(call_id, outcome, text, agent=agent, **fields), duration)

    def end_turn(self):
        """End the turn with the ending "done", and return the seq of `TurnEnded`."""
        return self.add_event(TurnEnded("done"))

    def save_run(self, run_id=None):
        """Write the events to a new log, and return its `Run`."""
        return Run.from_lines(run_id or generate_run_id(), map(encode_line, self.events))


def create_long_run_builder(step_count):
    """Return a `RunBuilder` with one finished turn of `step_count` steps, each of which reads a file."""
    builder = RunBuilder()
    builder.add_user_message("Read everything")
    for index in range(step_count):
        builder.add_response(
            f"Reading part {index}.", build_tool_use(f"c{index}", "read_file", path=f"part{index}.txt")
        )
        builder.finish_call(f"c{index}", f"text of part {index}")
    builder.end_turn()
    return builder
