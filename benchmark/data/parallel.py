"""Spreading work on a stream of images over the cores."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

T = TypeVar("T")
R = TypeVar("R")

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Told what is going on, how much of it is done, and out of how much if that is known."""

_BATCH_ITEMS = 128
_BATCH_BYTES = 4 << 20


def silent(what: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""


def throttled(progress: Progress) -> Progress:
    """`progress`, told of every end and otherwise ten times a second at most."""
    due = 0.0

    def report(what: str, done: int, total: int | None) -> None:
        nonlocal due
        if done == total or time.monotonic() >= due:
            due = time.monotonic() + 0.1
            progress(what, done, total)

    return report


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def mapped(work: Callable[[T], R], items: Iterable[T], weigh: Callable[[T], int]) -> Iterator[tuple[T, R]]:
    """Each item with its result, in order, reading only a little ahead. `weigh` gives an item's bytes.

    Threads, because decoders release the interpreter lock, and forking is unsafe beside Ray's threads.
    """
    workers = cores()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[list[tuple[T, R]]]] = deque()

    def run(batch: list[T]) -> list[tuple[T, R]]:
        return [(item, work(item)) for item in batch]

    try:
        for batch in _batches(items, weigh):
            pending.append(pool.submit(run, batch))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(items: Iterable[T], weigh: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if len(batch) == _BATCH_ITEMS or weight >= _BATCH_BYTES:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
