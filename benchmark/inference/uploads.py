"""The temporary folder that the demo's uploads pass through."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from benchmark.errors import BenchError

DELETE_AT_END_OF_INPUT = (
    "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
)


@contextmanager
def upload_folder() -> Iterator[str]:
    """Yield a folder that is deleted afterwards, even if this process is killed or its terminal closes.

    A process in a session of its own deletes the folder as soon as its pipe from this one closes.
    """
    try:
        folder = tempfile.mkdtemp(prefix="bench-demo-")
    except OSError as error:
        raise BenchError(f"Cannot make a temporary folder for uploads: {error.strerror}.") from None
    command = [sys.executable, "-I", "-S", "-c", DELETE_AT_END_OF_INPUT, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        yield folder
