"""Benchmarks of the agent loop. Times are measured at the server, which excludes client start-up."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.harness import BenchmarkHarness
from benchmarks.sample import Sample
from benchmarks.tables import Measurement
from benchmarks.targets import iter_stall_measurements
from benchmarks.text_generator import TextGenerator
from tests.support.server import build_response, emit_text, emit_tool_call

STEP_COUNT = 200
_OPTIONAL_PEERS = {"pydantic_ai": "pydantic-ai", "langgraph": "LangGraph with SQLite"}
_SLEEP_TOOL_SOURCE = '''
import time
from workbench import tool

@tool(read_only=True)
def wait(label: int) -> str:
    """Wait for a second."""
    time.sleep(1)
    return "Waited."
'''


def measure_steps(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time STEP_COUNT file-reading steps in Workbench and in each installed peer library."""
    run_in_window = partial(harness.run_scenario, "second_reply_no_heartbeat")
    implementations = {
        "bare": partial(_time_steps, harness, partial(harness.run_program, "peers", "bare")),
        "sdk": partial(_time_steps, harness, partial(harness.run_program, "peers", "sdk")),
        "command": partial(_time_steps, harness, partial(harness.run_command, "run", "Go")),
        "window": partial(_time_steps, harness, run_in_window, send_greeting=True),
    }
    rounds = [
        {name: measure() for name, measure in implementations.items()} for _ in range(harness.repeat_count)
    ]
    medians = {name: median(durations[name] for durations in rounds) for name in implementations}
    command_seconds, sdk_seconds = medians["command"], medians["sdk"]
    sdk_baseline = "SDK tool runner, full history", sdk_seconds
    bare_baseline = "bare HTTP and JSON, no log", medians["bare"]
    yield Measurement("200 steps, command line", command_seconds, "ms", sdk_baseline, sdk_seconds / 2)
    yield Measurement("200 steps, window", medians["window"], "ms", sdk_baseline, sdk_seconds / 2)
    yield Measurement("200 steps, command line", command_seconds, "ms", bare_baseline)
    for peer, label in _OPTIONAL_PEERS.items():
        if find_spec(peer):
            peer_seconds = _time_steps(harness, partial(harness.run_program, "peers", peer))
            yield Measurement("200 steps, command line", command_seconds, "ms", (label, peer_seconds))
    samples: dict[str, Sample] = {}
    _time_steps(harness, lambda: samples.update(harness.run_scenario("second_reply")), send_greeting=True)
    yield from iter_stall_measurements("in those steps", samples["reply"])


def measure_footprint(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Measure the disk usage, prompt size and prompt prefix stability of a run of STEP_COUNT steps."""
    _time_steps(harness, partial(harness.run_command, "run", "Go"))
    requests = list(harness.server.requests)
    disk_bytes, message_bytes = _get_directory_size(harness.home), _get_encoded_size(requests[-1].messages)
    yield Measurement(
        "Disk for 200 steps", disk_bytes, "MB", ("their messages", message_bytes), 2 * message_bytes
    )
    if find_spec("langgraph"):
        _time_steps(harness, partial(harness.run_program, "peers", "langgraph"))
        langgraph_baseline = _OPTIONAL_PEERS["langgraph"], _get_directory_size(harness.home)
        yield Measurement("Disk for 200 steps", disk_bytes, "MB", langgraph_baseline)
    prompt_bytes = _get_encoded_size([requests[0].body["system"], requests[0].body["tools"]])
    yield Measurement("System prompt and built-in tools", prompt_bytes, "KB", limit=12_000)
    rewrite_count = sum(
        not current.raw_body.startswith(_get_messages_prefix(previous.raw_body))
        for previous, current in pairwise(requests)
    )
    yield Measurement("Requests that do not extend the last byte for byte", rewrite_count, "", limit=0)


def measure_parallel_calls(harness: BenchmarkHarness) -> Iterator[Measurement]:
    """Time one response that has ten read-only calls of one second each."""
    (tool_file := harness.home / "waiting.py").write_text(_SLEEP_TOOL_SOURCE)
    response = build_response(*(emit_tool_call("wait", label=number) for number in range(10)))
    seconds = _time_responses(
        harness, [response], partial(harness.run_command, "run", "Go", "--tools", tool_file, "--approve=all")
    )
    yield Measurement("Ten calls of 1 s in one reply", seconds, "s", ("one call", 1), 1.2)


def _time_steps(
    harness: BenchmarkHarness, run_client: Callable[[], object], *, send_greeting: bool = False
) -> float:
    """Return the seconds that `run_client` spends on STEP_COUNT `read_file` steps in a new workspace.

    `send_greeting` first queues an untimed response for the scenario's warm-up turn.
    """
    harness.reset_state()
    generator = TextGenerator()
    for number in range(STEP_COUNT):
        (harness.workspace / f"{number}.py").write_text(generator.generate_code(60)[:2000])
    if send_greeting:
        harness.server.queue_responses(emit_text("Hello."))
    responses = [
        emit_text("Now the next file.") + emit_tool_call("read_file", path=f"{number}.py")
        for number in range(STEP_COUNT)
    ]
    return _time_responses(harness, responses, run_client)


def _time_responses(
    harness: BenchmarkHarness, responses: list[object], run_client: Callable[[], object]
) -> float:
    """Serve `responses` to `run_client`, and return the seconds from its first request to its last."""
    request_times = []

    def record_request(response: object, request: object) -> object:
        request_times.append(time.perf_counter())
        return response

    harness.server.queue_responses(
        *(partial(record_request, response) for response in [*responses, emit_text("Done.")])
    )
    run_client()
    pending_count = harness.server.pending_response_count
    assert not pending_count, f"The client exited with {pending_count} responses still queued."
    assert not any(result.get("is_error") for result in harness.server.requests[-1].tool_results)
    return request_times[-1] - request_times[0]


def _get_messages_prefix(body: bytes) -> bytes:
    """Return the request `body` up to, but excluding, the closing bracket of its `messages` array."""
    messages = bytes(msgspec.json.decode(body, type=dict[str, msgspec.Raw])["messages"])
    return body[: body.index(messages) + len(messages) - 1]


def _get_encoded_size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _get_directory_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`, counting hard links once."""
    stat_results = (path.stat() for path in directory.rglob("*") if path.is_file())
    return sum({stat_result.st_ino: stat_result.st_size for stat_result in stat_results}.values())
