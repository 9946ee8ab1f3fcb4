"""Polls for a condition in async tests."""

import asyncio
import inspect

WAIT_TIMEOUT_SECONDS = 60  # generous, because only a failing test reaches it


async def wait_until(condition):
    """Run the event loop until `condition()` is truthy, and return that value."""
    deadline = asyncio.get_running_loop().time() + WAIT_TIMEOUT_SECONDS
    while not (result := condition()):
        assert asyncio.get_running_loop().time() < deadline, (
            f"Timed out after {WAIT_TIMEOUT_SECONDS} s waiting for: {inspect.getsource(condition)}"
        )
        await asyncio.sleep(0.005)
    return result
