"""Ray's temporary folder and processes, and removing them however the command ends.

Run as a program, this waits until its input closes, which happens when the command dies, and then cleans up.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmark.errors import BenchError

LONGEST_PATH = 39
"""Ray puts Unix sockets below the folder, and their paths are limited."""
NEEDED_BYTES = 20 * 2**20


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a folder for Ray. It and the processes that use it go when the context or this process ends."""
    from filelock import FileLock

    try:
        parent = Path(tempfile.gettempdir())
        if os.name == "posix" and len(os.fsencode(parent / "bench-12345678")) > LONGEST_PATH:
            parent = Path("/tmp")
        _remove_abandoned(parent)
        if shutil.disk_usage(parent).free < NEEDED_BYTES:
            raise OSError(f"{parent} has less than {NEEDED_BYTES >> 20} MB free")
        folder = Path(tempfile.mkdtemp(prefix="bench-", dir=parent))
    except OSError as error:
        raise BenchError(f"Cannot write temporary files: {error}. Set TMPDIR to another folder.") from None
    watcher = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with watcher, FileLock(folder / "bench.lock"):
        try:
            (folder / "bench.started").touch()
            yield folder
        finally:
            clean_up(folder)
            watcher.kill()


def clean_up(folder: Path) -> None:
    """Kill the processes of the Ray that uses `folder`, and remove the folder."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = process.cmdline()
            if command and command[0].startswith("ray::"):  # A worker's title replaces its arguments.
                paths = [file.path for file in process.open_files()]
            else:
                paths = command if any(f"{os.sep}ray{os.sep}" in word for word in command[:3]) else []
            if any(f"{os.sep}{folder.name}{os.sep}" in path for path in paths):
                found += [process, *process.children(recursive=True)]
    for process in found:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Remove the folders whose watcher was killed too, as in a power cut. Their locks are free."""
    from filelock import FileLock

    for started in parent.glob("bench-????????/bench.started"):
        with suppress(OSError), FileLock(started.with_name("bench.lock"), timeout=0):
            shutil.rmtree(started.parent)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(Path(sys.argv[1]))
