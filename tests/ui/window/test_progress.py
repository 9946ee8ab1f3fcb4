"""Tests for the step number in the run list and the status bar."""

import pytest

from tests.support.polling import wait_until
from tests.support.server import StreamGate, emit_text, emit_tool_call


async def test_run_list_and_status_bar_show_current_step(app, server):
    def is_step_displayed(step_number):
        subtitles = [entry.subtitle for entry in app.run_entries]
        return (
            subtitles == [f"project · working, step {step_number}"]
            and f"Step {step_number} of 50" in app.status_texts
        )

    subagent_gate, final_response_gate = StreamGate(), StreamGate()
    server.queue_responses(
        emit_tool_call("delegate", task="Look"),
        emit_text(subagent_gate, "Seen."),
        emit_text(final_response_gate, "Done."),
    )
    await app.send_message("Go")
    await subagent_gate.wait_until_reached()
    await wait_until(lambda: is_step_displayed(1))

    subagent_gate.release_stream()
    await final_response_gate.wait_until_reached()
    await wait_until(lambda: is_step_displayed(3))  # The count includes the subagent's step.
    final_response_gate.release_stream()
    await app.wait_until_idle()


@pytest.mark.parametrize("step_number", [1, 2])
async def test_status_bar_retains_step_number_after_stop(app, server, step_number):
    server.queue_responses(
        *[emit_tool_call("list_files")] * (step_number - 1), emit_text("Half", StreamGate())
    )
    await app.send_message("Go")
    await wait_until(lambda: "Half" in app.chat_text)
    app.press_keys("Ctrl+.")
    await app.wait_until_idle()
    await wait_until(lambda: f"Step {step_number} of 50" in app.status_texts)
