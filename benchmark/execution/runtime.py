"""Starting and stopping Ray: a private one for this command, or a connection to the user's cluster.

Ray reads some settings when it is first imported, so nothing here imports it before they are set.
"""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.errors import BenchError, describe
from benchmark.execution import ray_private
from benchmark.execution.allocation import Allocation, Node, Placement
from benchmark.execution.cleanup import temporary_folder
from benchmark.execution.machine import Machine, has_home
from benchmark.jobs.queue import JobQueue

if TYPE_CHECKING:
    from benchmark.execution.workers import Workers

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # A stray call must never start a Ray with the default settings.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # It prints a stack trace on SIGTERM.
    "RAY_AIR_NEW_OUTPUT": "0",  # Tune's newer output prints a banner even when asked to be silent.
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # The records are the only state.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The pool decides how many trials start.
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_health_check_failure_threshold": "1000000",  # A machine that was paused is not dead.
    "RAY_worker_niceness": "0",  # Ray's default lets any other program starve the trials.
    "GOMP_SPINCOUNT": "3000",  # Threads that spin for long make a job crawl when a core is taken.
    # glibc would hand every large tensor back to the system, and fault its pages in again at the next step.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
}
GLIBC_TUNABLES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
"""glibc's caches of small blocks would split the space that tensors free, making the heap a third larger."""
SILENT: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
OBJECT_STORE_BYTES = 2**30
CONNECT_SECONDS = 3


class Runtime:
    """Ray and its workers for one run. They start when needed, and end with the context."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self._machine = Machine("cpu" if placement.gpus_per_trial == 0 else placement.device)
        self._stack = ExitStack()
        # Ray starts in this thread. It lasts for the whole run, as Linux ends Ray's processes when it ends.
        self._starter = ThreadPoolExecutor(1)
        self._started: Future[Workers] | None = None
        self._folder = Path()

    def __enter__(self) -> Runtime:
        self._stack.enter_context(
            _environment(QUIET | ({} if self.placement.address else _private_settings()))
        )
        self._stack.enter_context(warnings.catch_warnings())
        self._stack.callback(setattr, sys, "excepthook", sys.excepthook)  # Ray puts in its own.
        self._stack.callback(self._starter.shutdown)
        warnings.filterwarnings("ignore", module="ray")
        return self

    def __exit__(self, *error: Any) -> None:
        with _ignoring(signal.SIGINT), _ignoring(signal.SIGTERM):
            self._stack.close()

    def nodes(self) -> list[Node]:
        """Return what each machine offers."""
        if not self.placement.address:
            return [self._machine.node()]
        self._start(None).result()
        import ray

        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(int(o.get("CPU", 0)), int(o.get("GPU", 0)), int(o.get("memory", 0))) for o in offers]

    def start(self, allocation: Allocation) -> None:
        """Start Ray and the workers in the background, so that the caller can read data meanwhile."""
        started = self._start(allocation)
        self._started = self._starter.submit(lambda: started.result().resize(allocation))

    def run(
        self,
        queue: JobQueue,
        allocation: Allocation,
        stall_timeout: float,
        snapshot_interval: float,
        callbacks: Sequence[Any] = (),
    ) -> None:
        """Run the queue's jobs until there are none. A later call keeps the workers that it has room for."""
        self.start(allocation)
        workers = self._start(allocation).result()
        from benchmark.execution.pool import Pool

        pool = Pool(queue, workers, stall_timeout, snapshot_interval)
        while pool.step():
            if pool.new_trials:  # Tune's actors take seconds to start, so only a search pays for them.
                from benchmark.execution.trials import run_with_tune

                return run_with_tune(pool, self._folder, callbacks)
        return None

    def _start(self, allocation: Allocation | None) -> Future[Workers]:
        if not self._started:
            if "ray" in sys.modules and sys.modules["ray"].is_initialized():
                raise BenchError("Ray is already running in this process. Call ray.shutdown() before bench.")
            self._folder = self._stack.enter_context(temporary_folder())
            if not has_home():  # Ray cannot be imported without one.
                os.environ["HOME"] = str(self._folder)
            self._started = self._starter.submit(self._start_ray, allocation)
            self._stack.callback(self._stop_ray)
        return self._started

    def _start_ray(self, allocation: Allocation | None) -> Workers:
        import ray

        from benchmark.execution.workers import Workers

        if self.placement.address:
            _connect(self.placement.address)
            return Workers(None)
        assert allocation
        try:
            with ray_private.staying_on_this_machine(), ray_private.starting_fast():
                ray.init(
                    address="local",
                    num_cpus=allocation.workers,
                    num_gpus=0,  # bench assigns the cards itself, since Ray would fill one card first.
                    resources={"TPU": 0},  # Looking for TPUs can reach a metadata address too.
                    object_store_memory=OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    _temp_dir=str(self._folder),
                    **SILENT,
                )
        except BenchError:
            raise
        except Exception as error:
            raise BenchError(f"Ray could not start in {self._folder.parent}: {describe(error)}") from None
        return Workers(self._machine)

    def _stop_ray(self) -> None:
        assert self._started
        self._started.exception()  # A start that is under way must end before it can be undone.
        import ray

        ray.shutdown()


def _private_settings() -> dict[str, str]:
    """Return the environment of a private Ray. The user's own tunables come last, so that they prevail."""
    tunables = filter(None, [GLIBC_TUNABLES, os.environ.get("GLIBC_TUNABLES")])
    return PRIVATE | {"GLIBC_TUNABLES": ":".join(tunables)}


def _connect(address: str) -> None:
    import ray

    try:
        if address != "auto":
            host, _, port = address.rpartition(":")
            if not (host and port.isdigit()):
                raise BenchError(f"--address must be HOST:PORT or auto, not '{address}'.")
            # Ray itself would keep trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(address=address, **SILENT)
    except BenchError:
        raise
    except Exception as error:
        raise BenchError(f"Cannot join a Ray cluster at {address}: {describe(error)}") from None


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _ignoring(number: int) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(number, previous)
