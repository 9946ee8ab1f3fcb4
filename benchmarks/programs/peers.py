"""Baseline agent loops. Each streams responses, executes `read_file` and sends the full history."""

import http.client
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

MODEL = "claude-sonnet-5-6"
PROMPT = "Read the files."
MAX_TOKENS = 4096
MAX_STEPS = 10_000


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


def run_bare_http() -> None:
    """Run the loop with the standard library's HTTP client and JSON parser, without a log."""
    connection = http.client.HTTPConnection(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    headers = {"authorization": f"Bearer {os.environ['ANTHROPIC_API_KEY']}"}
    messages: list[dict[str, object]] = [{"role": "user", "content": PROMPT}]
    while True:
        body = {"model": MODEL, "max_tokens": MAX_TOKENS, "stream": True, "messages": messages}
        connection.request("POST", "/v1/messages", json.dumps(body).encode(), headers)
        lines = connection.getresponse().read().splitlines()
        events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
        *_, call = (event["content_block"] for event in events if "content_block" in event)
        if call["type"] != "tool_use":
            return
        call["input"] = json.loads(
            "".join(event.get("delta", {}).get("partial_json", "") for event in events)
        )
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": read_file(**call["input"])}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def run_sdk() -> None:
    """Run the loop with the Anthropic SDK's tool runner."""
    import anthropic

    runner = anthropic.Anthropic().beta.messages.tool_runner(
        model=MODEL,
        max_tokens=MAX_TOKENS,
        messages=[{"role": "user", "content": PROMPT}],
        tools=[anthropic.beta_tool(read_file)],
        stream=True,
        thread=False,
    )
    runner.until_done()


def run_pydantic_ai() -> None:
    """Run the loop with pydantic-ai."""
    from pydantic_ai import Agent, UsageLimits

    async def consume_events(context: object, events: Any) -> None:
        async for _ in events:
            pass

    agent = Agent(f"anthropic:{MODEL}", tools=[read_file])
    agent.run_sync(
        PROMPT, usage_limits=UsageLimits(request_limit=MAX_STEPS), event_stream_handler=consume_events
    )


def run_langgraph() -> None:
    """Run the loop with LangGraph, saving checkpoints to SQLite in WORKBENCH_HOME."""
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(f"{os.environ['WORKBENCH_HOME']}/langgraph.sqlite") as saver:
        agent = create_agent(ChatAnthropic(model=MODEL, streaming=True), [read_file], checkpointer=saver)
        config = {"configurable": {"thread_id": "1"}, "recursion_limit": MAX_STEPS}
        agent.invoke({"messages": [("user", PROMPT)]}, config)


if __name__ == "__main__":
    peers = {
        "bare": run_bare_http,
        "sdk": run_sdk,
        "pydantic_ai": run_pydantic_ai,
        "langgraph": run_langgraph,
    }
    peers[sys.argv[1]]()
    print("null")  # The harness parses the last line as JSON.
