"""Spreading work on a stream of images over the cores."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeAlias, TypeVar

from benchmark.data.workers import Worker

T = TypeVar("T")
R = TypeVar("R")

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Told what is going on, how much of it is done, and out of how much if that is known."""

ITEMS_BEFORE_PROCESSES = 10_000
_MOST_PROCESSES = 8  # one thread feeds them all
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


def mapped(
    work: Callable[[T], R], items: Iterable[T], weigh: Callable[[T], int], picklable: bool = False
) -> Iterator[tuple[T, R]]:
    """Each item with its result, in order, reading only a little ahead.

    `weigh` gives an item's bytes, or 0 if there is nothing to do. Threads suit large images, whose decoders
    release the interpreter lock. Small ones mostly hold it, so a long run of them moves to processes if the
    work is `picklable`.
    """
    threads = cores()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[list[tuple[T, R]]]] = deque()
    workers: list[Worker] = []
    idle: SimpleQueue[Worker] = SimpleQueue()

    def run(batch: list[T], elsewhere: bool) -> list[tuple[T, R]]:
        if not elsewhere:
            return [(item, work(item)) for item in batch]
        worker = idle.get()
        try:
            return list(zip(batch, worker.map(work, batch), strict=True))
        finally:
            idle.put(worker)

    light_items = 0
    try:
        for batch, weight in _batches(items, weigh):
            light = 0 < weight < _BATCH_BYTES
            light_items += len(batch) * light
            if picklable and threads > 1 and light_items > ITEMS_BEFORE_PROCESSES and not workers:
                for _ in range(min(threads, _MOST_PROCESSES)):
                    workers.append(Worker())
                    idle.put(workers[-1])
            pending.append(pool.submit(run, batch, light and bool(workers)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()


def _batches(items: Iterable[T], weigh: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    batch: list[T] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if len(batch) == _BATCH_ITEMS or weight >= _BATCH_BYTES:
            yield batch, weight
            batch, weight = [], 0
    if batch:
        yield batch, weight
