"""Spreading work on a stream of images over the cores."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

type Progress = Callable[[str, int, int | None], None]
"""A callback that takes the name of a task, how much of it is done, and the total if that is known."""

_BATCH_ITEMS = 64
_BATCH_SECONDS = 0.02
_BYTES_AHEAD = 256 << 20
_WORTH_A_THREAD_SECONDS = 150e-6


def silent(what: str, done: int, total: int | None) -> None:
    """Ignore a report of progress."""


def throttled(progress: Progress) -> Progress:
    """Pass on the end of each task, and at most ten other reports a second."""
    due = 0.0

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal due
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + 0.1
            progress(what, done, total)

    return report


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def mapped[T, R](
    work: Callable[[T], R], items: Iterable[T], weigh: Callable[[T], int]
) -> Iterator[tuple[T, R]]:
    """Yield each item with its result, in order. `weigh` gives an item's bytes, which limit reading ahead.

    Decoders release the interpreter lock, so slow items go to threads. Very quick ones stay in this thread,
    since threads would spend longer on passing the lock around than on the work.
    """
    seconds_each = _BATCH_SECONDS

    def run(batch: list[T]) -> list[tuple[T, R]]:
        nonlocal seconds_each
        start = time.thread_time()
        results = [(item, work(item)) for item in batch]
        seconds_each = (time.thread_time() - start) / len(batch)
        return results

    def batches() -> Iterator[tuple[list[T], int]]:
        batch, weight = [], 0
        for item in items:
            batch.append(item)
            weight += weigh(item)
            long_enough = len(batch) == _BATCH_ITEMS or len(batch) * seconds_each >= _BATCH_SECONDS
            if long_enough or weight >= _BYTES_AHEAD // _BATCH_ITEMS:
                yield batch, weight
                batch, weight = [], 0
        if batch:
            yield batch, weight

    threads = cores()
    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Future[list[tuple[T, R]]], int]] = deque()
    try:
        for batch, weight in batches():
            quick = seconds_each < _WORTH_A_THREAD_SECONDS
            if not quick:
                pending.append((pool.submit(run, batch), weight))
            while pending and (
                quick or len(pending) > 2 * threads or sum(w for _, w in pending) > _BYTES_AHEAD
            ):
                yield from pending.popleft()[0].result()
            if quick:
                yield from run(batch)
        while pending:
            yield from pending.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
