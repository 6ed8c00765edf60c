"""Running a request in a process of its own, so that the caller's process is left as it was.

Ray changes signal handlers, hooks, the environment and more. The caller sends the call on the driver's input,
and closes that to stop it. The driver answers on its output with messages, each a kind and its arguments.
"""

import gc
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any

import cloudpickle

from benchmark.errors import BenchError

Send = Callable[..., None]


def call_in_driver(function: Callable[[Send], Any], handlers: Mapping[str, Callable[..., None]]) -> Any:
    """Return `function(send)` from a new process. Each `send(kind, …)` there calls `handlers[kind](…)` here.

    If this process is interrupted, or a handler raises, the driver stops cleanly before the error goes on.
    """
    call = cloudpickle.dumps(function)
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)  # noqa: PTH100
    driver = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": path},
        start_new_session=True,  # An interrupt reaches only the caller, which then stops the driver.
    )
    assert driver.stdin
    messages: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
    reader = threading.Thread(target=_read, args=(driver.stdout, messages), daemon=True)
    reader.start()
    try:
        driver.stdin.write(call)
        driver.stdin.flush()
        kind, *answer = _handle(messages, handlers)
    except KeyboardInterrupt:
        driver.stdin.close()
        _handle(messages, handlers)
        raise KeyboardInterrupt("Stopped. Finished work is kept, and the same call goes on.") from None
    finally:
        try:
            driver.stdin.close()
            driver.wait()
        finally:
            driver.kill()
    if kind == "return":
        return answer[0]
    raise answer[0] if answer else BenchError(f"The run's process ended with code {driver.returncode}.")


def _read(pipe: IO[bytes], messages: SimpleQueue[tuple[Any, ...]]) -> None:
    """Read in a thread, so that an interrupt never cuts a message in two."""
    try:
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(pipe))
    finally:
        messages.put(("raise",))


def _handle(messages: SimpleQueue[tuple[Any, ...]], handlers: Mapping[str, Callable[..., None]]) -> Any:
    while True:
        try:
            kind, *arguments = messages.get(timeout=0.1)  # Windows cannot interrupt an endless wait.
        except Empty:
            continue
        if kind in ("return", "raise"):
            return kind, *arguments
        if kind == "print":
            sys.stdout.write(*arguments)
        else:
            handlers[kind](*arguments)


class _Printer(io.TextIOBase):
    """Passes what plugins print to the caller, whose output may be a notebook's cell."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self.send = send

    def write(self, text: str) -> int:
        self.send(text)
        return len(text)


def serve() -> None:
    """Be the driver."""
    gc.set_threshold(100_000)  # The default spends a fifth of the time of heavy imports on sweeping them.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    lock, ended = threading.Lock(), threading.Event()

    def send(*message: Any) -> None:
        with lock, suppress(BrokenPipeError):
            answers.write(pickle.dumps(message))
            answers.flush()

    def interrupt(*signal_and_frame: Any) -> None:
        if not ended.is_set():
            ended.set()
            raise KeyboardInterrupt

    def stop_when_input_closes() -> None:
        os.read(requests.fileno(), 1)
        os.kill(os.getpid(), signal.SIGINT) if os.name == "posix" else signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    sys.stdout = _Printer(partial(send, "print"))
    try:
        function = pickle.load(requests)
        threading.Thread(target=stop_when_input_closes, daemon=True).start()
        answer = "return", function(send)
        ended.set()
    except BaseException as error:
        ended.set()
        known = isinstance(error, BenchError | KeyboardInterrupt)
        answer = "raise", error if known else RuntimeError(f"The run failed:\n{traceback.format_exc()}")
    send(*answer)
