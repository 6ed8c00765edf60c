"""A process that does batches of work for one thread.

Not `multiprocessing`: forking is unsafe beside Ray's threads, and spawning runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from benchmark.errors import DataError

T = TypeVar("T")
R = TypeVar("R")


class Worker:
    """It ends when its input does, so it cannot outlive this process."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )

    def map(self, work: Callable[[T], R], batch: Sequence[T]) -> list[R]:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((work, batch), self._process.stdin)
            self._process.stdin.flush()
            reply: list[R] | Exception = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise DataError("A process that decodes images has died, perhaps for lack of memory.") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _serve() -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            work, batch = pickle.load(sys.stdin.buffer)
            reply: object
            try:
                reply = [work(item) for item in batch]
            except Exception as error:
                reply = error
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.flush()
    os._exit(0)  # without trying to flush to a parent that has gone


if __name__ == "__main__":
    _serve()
