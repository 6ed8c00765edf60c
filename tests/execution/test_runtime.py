"""Starting and stopping a private Ray."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import psutil
import pytest

from benchmark.errors import BenchError
from benchmark.execution import ray_private
from benchmark.execution.allocation import Allocation, Placement
from benchmark.execution.cleanup import temporary_folder
from benchmark.execution.loggers import make_loggers
from benchmark.execution.runtime import Runtime
from tests.support.command import Bench, wait_for

ENDLESS_TRIAL = """
import ray, pathlib  # Ray is imported before bench can give it any settings.
from benchmark.execution import allocation, runtime, workers
from tests.execution.fakes import *
workers.WorkerActor = FakeActor
queue = ListQueue(trial_job(1, until=pathlib.Path("never")), watch=lambda *_: print("running", flush=True))
with runtime.Runtime(allocation.Placement()) as private:
    private.run(queue, allocation.Allocation(1, 1, 0, None, 1), 0, 0)
"""


def test_a_private_ray_keeps_to_loopback_and_leaves_nothing_after_kill_9(tmp_path):
    home = tmp_path / "home"
    bench = Bench(tmp_path, RAY_ADDRESS="127.0.0.1:1", RAY_AUTH_MODE="disabled", HOME=str(home))
    command = [sys.executable, "-c", ENDLESS_TRIAL]
    with subprocess.Popen(
        command, env=bench.env, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE
    ) as driver:
        try:
            assert driver.stdout.readline() == b"running\n"
            children = psutil.Process(driver.pid).children(recursive=True)
            commands = " ".join(word for child in children for word in child.cmdline())
            links = [
                link
                for process in (psutil.Process(driver.pid), *children)
                for link in process.net_connections()
            ]
            modes = {child.environ()["RAY_AUTH_MODE"] for child in children if child.name() == "raylet"}
        finally:
            driver.kill()
    hosts = {end.ip for link in links for end in (link.laddr, link.raddr) if end}
    assert set() < hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert modes == {"token"}
    assert "dashboard.py" not in commands, "the process that asks cloud metadata addresses ran"
    assert "monitor.py" not in commands
    assert not home.exists()
    folder = Path(commands.partition("--temp_dir=")[2].split()[0])

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(alive, children)), 30)
    assert not folder.exists()


def test_the_users_own_glibc_tunables_are_kept_and_restored(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", own := "glibc.rtld.optional_static_tls=2048")
    with Runtime(Placement()):
        *ours, last = os.environ["GLIBC_TUNABLES"].split(":")
    assert "glibc.malloc.tcache_count=0" in ours
    assert last == os.environ["GLIBC_TUNABLES"] == own


@pytest.mark.parametrize("change", ["renamed", "another process", "no setting"])
def test_the_guard_refuses_a_ray_that_has_changed(monkeypatch, change):
    from ray._private import node, ray_constants

    if change == "renamed":
        monkeypatch.delattr(node.Node, "start_api_server")
    elif change == "another process":
        monkeypatch.setattr(
            node.Node, "start_head_processes", lambda self: (self.start_api_server(), self.start_reporter())
        )
    else:
        monkeypatch.delattr(ray_constants, "ENABLE_RAY_CLUSTER")
    with pytest.raises(BenchError, match="cloud metadata"), ray_private.staying_on_this_machine():
        pytest.fail("Ray could have been started")


def test_changes_for_speed_apply_to_this_ray_and_step_aside_for_another(monkeypatch):
    from ray._private.node import Node
    from ray.air._internal import usage
    from ray.tune.execution import tune_controller as tune

    parts = [(Node, name) for name in ("start_monitor", "start_log_monitor", "start_ray_processes")]
    parts += [
        (usage, "tag_callbacks"),
        (tune, "_ObjectCache"),
        (tune._ActorClassCache, "get"),
        (tune.TuneController, "_maybe_reuse_cached_actor"),
    ]
    originals = [getattr(*part) for part in parts]
    with ray_private.starting_fast(), ray_private.tuning_fast():
        assert all(getattr(*part) is not original for part, original in zip(parts, originals, strict=True))
    assert [getattr(*part) for part in parts] == originals
    for part in parts:
        monkeypatch.delattr(*part)
    with ray_private.starting_fast(), ray_private.tuning_fast():
        assert not any(hasattr(*part) for part in parts)


def test_a_user_with_no_home_folder_is_lent_one(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    monkeypatch.setattr(Runtime, "_start_ray", lambda *_: Path.home().is_dir())
    with Runtime(Placement()) as runtime:
        assert runtime._start(None).result()
    assert "HOME" not in os.environ


def test_a_full_temporary_folder_is_named(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(0))
    with pytest.raises(BenchError, match="Set TMPDIR"), temporary_folder():
        pass


def test_a_folder_that_a_power_cut_left_is_removed_and_one_in_use_is_not():
    with temporary_folder() as used:
        left = used.with_name(f"bench-{os.getpid():08}")
        left.mkdir()
        (left / "bench.started").touch()
        with temporary_folder():
            assert (used.exists(), left.exists()) == (True, False)
    assert not used.exists()


def test_an_unknown_logger_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    with pytest.raises(BenchError, match="Did you mean 'tensorboard'"):
        make_loggers(["tensorbord"], tmp_path)
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(BenchError, match=r"needs an extra.*\[mlflow\]"):
        make_loggers(["mlflow"], tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets threads be bound")
@pytest.mark.parametrize(("workers", "cpus", "bound"), [(1, 4, True), (2, 2, False), (1, 2, False)])
def test_threads_are_bound_only_for_one_worker_that_has_every_core(monkeypatch, workers, cpus, bound):
    from benchmark.execution.actor import _bind_threads

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3})
    assert bool(_bind_threads(Allocation(workers, cpus, 0, None))) == ("OMP_PROC_BIND" in os.environ) == bound
