"""`--address`, on real clusters on loopback."""

import os
import signal
from textwrap import dedent

from tests.support.cluster import ENVIRONMENT, cluster
from tests.support.command import Bench, wait_for


def import_path(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_a_run_survives_the_death_of_a_node_that_shares_no_files(tmp_path):
    bench, remote = Bench(tmp_path, **ENVIRONMENT), tmp_path / "remote"
    with cluster({"cpus": 1}, {"cpus": 1, "env": {"BENCH_CACHE_DIR": str(remote)}}) as ray:
        suite = bench.suite({"options": {"delay": 0.03}})
        process = bench.start(*suite, "--trials", 14, "--seeds", 1, "--address", ray["address"])

        def nodes():
            trials = [t for study in bench.files("studies/*") for t in bench.results.trials(study.name)]
            return {run.hardware.node for trial in trials for run in trial.trainings}

        wait_for(lambda: len(nodes()) == 2 or process.poll() is not None)
        os.kill(ray["processes"][1], signal.SIGKILL)
        errors = process.communicate(timeout=200)[1]
        assert process.returncode == 0, errors
        assert len(nodes()) == 2
        assert bench.rows()["tiny"]["trials"] == {"complete": 14, "pruned": 0, "failed": 0}
        assert {path.suffix for path in (remote / "inputs").iterdir()} >= {".npy", ".py"}

        refusal = bench(*suite, "--workers", 3, "--address", ray["address"], code=2).stderr
        assert "3 workers with 1 CPU each were asked for, and the cluster at" in refusal


def test_trials_are_packed_on_declared_gpus_and_a_missing_plugin_is_named(tmp_path):
    bench = Bench(tmp_path, **ENVIRONMENT)
    # The GPUs are only declared, so the workers are told to train on the CPU.
    (tmp_path / "sitecustomize.py").write_text(
        dedent("""
        import sys
        if any("default_worker" in word for word in sys.orig_argv):
            import torch, benchmark.training.device as device
            device.choose_device = lambda *_, **__: torch.device("cpu")
        """)
    )
    site = tmp_path / "site"  # A plugin that only the driver has.
    (site / "only-1.dist-info").mkdir(parents=True)
    (site / "only-1.dist-info" / "METADATA").write_text("Name: only\nVersion: 1\n")
    (site / "only-1.dist-info" / "entry_points.txt").write_text("[bench.models]\nonly = only:Only\n")
    (site / "only.py").write_text(
        "from bench_plugins.models.small_cnn import SmallCnn\nclass Only(SmallCnn): pass"
    )
    bench.env["PYTHONPATH"] = import_path(site)
    node = {
        "cpus": 3,
        "gpus": 2,
        "env": {"PYTHONPATH": import_path(tmp_path), "BENCH_CACHE_DIR": str(tmp_path / "remote")},
    }
    with cluster({"cpus": 0}, node) as ray:
        suite = bench.suite({"options": {"delay": 0.05}}, {"plugin": "only", "name": "only"})
        where = ("--address", ray["address"], "--gpus-per-trial", 0.5)
        errors = bench(*suite, "--trials", 12, "--seeds", 0, *where, code=1).stderr
    assert "3 workers with 0.5 GPU each" in errors
    assert {tuple(trial.trainings[0].hardware.gpus) for trial in bench.trials()} == {("0",), ("1",)}
    assert bench.entry("only").error.startswith("On the node ")
    assert "No model called 'only' is installed" in bench.entry("only").error
