"""Ray itself: a private one for this command, or a connection to the user's cluster.

Ray reads some settings when it is first imported, so nothing here imports it before they are set.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from filelock import FileLock, Timeout

from benchmark.data.parallel import cores
from benchmark.errors import BenchError, describe
from benchmark.execution.allocation import Allocation, Node, Placement
from benchmark.execution.source import Source

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # It prints a stack trace on SIGTERM.
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # Our records are the only state.
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_preload_python_modules": "benchmark.execution.warm",
    "RAY_worker_niceness": "0",  # Ray's default lets any other program starve the trials.
    "GOMP_SPINCOUNT": "3000",  # Threads that spin for long make a job crawl when a core is taken.
    # glibc would hand every large tensor back to the system, and fault its pages in again at the next step.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
}
OBJECT_STORE_BYTES = 2**30
LONGEST_TEMPORARY_PATH = 39
"""Ray puts sockets below it, and their paths are limited."""
CONNECT_SECONDS = 3


class Runtime:
    """Nothing is started until `run`, and on leaving the context nothing is left."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self._stack = ExitStack()
        self._session = ExitStack()
        self._used, self._gpus = False, 0
        self._folder: Path | None = None

    def __enter__(self) -> "Runtime":
        self._stack.enter_context(patch.dict(os.environ, QUIET | ({} if self.placement.address else PRIVATE)))
        self._stack.enter_context(self._session)
        return self

    def __exit__(self, *error: Any) -> None:
        with _handling(signal.SIGINT, signal.SIG_IGN), _handling(signal.SIGTERM, signal.SIG_IGN):
            self._stack.close()

    def nodes(self) -> list[Node]:
        import ray
        from ray._private.utils import get_num_cpus

        if not self.placement.address:
            self._gpus = self._local_gpus()
            return [Node(min(int(get_num_cpus()), cores()), self._gpus, psutil.virtual_memory().available)]
        self._start()
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(*(int(offer.get(key, 0)) for key in ("CPU", "GPU", "memory"))) for offer in offers]

    def run(
        self, source: Source, allocation: Allocation, stall_timeout: float, snapshot_interval: float
    ) -> None:
        """Run the source's jobs. A second call starts on a fresh connection, which frees the old workers."""
        if self._used:
            self._session.close()
            self._folder = None
        self._used = True
        folder = self._start(allocation.workers * allocation.cpus, self._gpus if allocation.gpus else 0)
        from benchmark.execution.pool import Pool

        Pool(source, allocation, folder, stall_timeout, snapshot_interval).run()

    def _start(self, cpus: int = 0, gpus: int = 0) -> Path:
        """Start or connect, once. Returns a temporary folder that lasts as long as Ray."""
        if self._folder:
            return self._folder
        import ray

        if ray.is_initialized():
            raise BenchError("Ray is already running in this process. Call ray.shutdown() before bench.")
        self._folder = self._session.enter_context(_temporary_folder())
        self._session.enter_context(warnings.catch_warnings())
        self._session.enter_context(patch("sys.excepthook", sys.excepthook))  # Ray puts in its own.
        warnings.filterwarnings("ignore", module="ray")
        quiet = {"log_to_driver": False, "logging_level": logging.CRITICAL}
        with patch("ray._private.utils.set_sigterm_handler"):  # SIGTERM stays the caller's to handle.
            if self.placement.address:
                self._session.callback(ray.shutdown)
                self._connect(self.placement.address, quiet)
            else:
                self._start_private(self._folder, cpus, gpus, quiet)
        return self._folder

    def _start_private(self, folder: Path, cpus: int, gpus: int, quiet: dict[str, Any]) -> None:
        import ray
        from ray._private.node import Node as RayNode

        start_processes = RayNode.start_ray_processes

        def start_and_import(node: Any) -> None:
            start_processes(node)
            import ray.tune  # noqa: F401  Ray would otherwise sleep for a second while they come up.

        others = set(psutil.Process().children(recursive=True))
        self._session.callback(_stop, others)
        # The API server asks cloud metadata addresses where it is running, whatever the settings say.
        with (
            patch("ray._private.node.Node.start_api_server"),
            patch("ray._private.node.Node.start_monitor"),  # These two would only delay the start.
            patch("ray._private.node.Node.start_log_monitor"),
            patch.object(RayNode, "start_ray_processes", start_and_import),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # In case Ray was imported early.
        ):
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                resources={"TPU": 0},  # Looking for TPUs can reach a metadata address too.
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                _temp_dir=str(folder),
                **quiet,
            )

    def _connect(self, address: str, quiet: dict[str, Any]) -> None:
        import ray
        from ray._private.services import canonicalize_bootstrap_address

        try:
            # Ray itself would keep trying for minutes.
            host, _, port = (
                canonicalize_bootstrap_address(address) if address == "auto" else address
            ).rpartition(":")
            if not (host and port.isdigit()):
                raise BenchError(f"--address must be HOST:PORT or auto, not '{address}'.")
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
            ray.init(address=address, **quiet)
        except BenchError:
            raise
        except Exception as error:
            raise BenchError(f"Cannot join a Ray cluster at {address}: {describe(error)}") from None

    def _local_gpus(self) -> int:
        from ray._private.accelerators import get_accelerator_manager_for_resource

        manager = None if self.placement.device == "cpu" else get_accelerator_manager_for_resource("GPU")
        if not (manager and manager.get_current_node_num_accelerators()):
            return 0
        import torch  # A GPU that this build of PyTorch cannot use is no GPU.

        return torch.cuda.device_count() or int(torch.backends.mps.is_available())


def _stop(others: set[psutil.Process]) -> None:
    """End a private Ray. Its processes hold nothing of value, and a busy one would outlive a request."""
    import ray

    family = list(set(psutil.Process().children(recursive=True)) - others)

    def kill(*arguments: Any, **more: Any) -> None:
        for process in family:
            with suppress(psutil.Error):
                process.kill()

    try:
        with patch("ray._private.node.Node.kill_all_processes", kill):
            ray.shutdown()
    finally:
        kill()


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    """Also removes the folders of commands that were killed, which are those whose lock is free."""
    parent = Path(tempfile.gettempdir())
    if len(str(parent / "bench-12345678")) > LONGEST_TEMPORARY_PATH:
        parent = Path("/tmp")
    for lock in parent.glob("bench-????????/bench.lock"):
        with suppress(Timeout, OSError), FileLock(lock, timeout=0):
            if lock.with_name("bench.started").exists():
                shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=parent, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, "bench.lock")),
    ):
        Path(name, "bench.started").touch()
        yield Path(name)


@contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
