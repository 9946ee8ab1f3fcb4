"""Concurrent file system operations. Separate from `threads` so that it does not import asyncio."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_IO_THREAD_COUNT = 16


def run_in_parallel(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `action` on each of `items` in a thread pool, block until done, and re-raise any exception.

    This is faster for fsyncs and deletions, because a file system serves concurrent ones with one flush.
    """
    item_list = list(items)

    def process_batch(batch: list[T]) -> None:
        for item in batch:
            action(item)

    if len(item_list) <= 2:
        process_batch(item_list)
    else:
        batches = (item_list[offset::_IO_THREAD_COUNT] for offset in range(_IO_THREAD_COUNT))
        with ThreadPoolExecutor(_IO_THREAD_COUNT) as pool:
            list(pool.map(process_batch, batches))
