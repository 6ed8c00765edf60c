"""What goes wrong in a run, with real processes."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from benchmark.errors import StoreError
from benchmark.store.records import Trial
from benchmark.store.results import Results
from tests.support.command import Bench, wait_for


def test_a_failing_trial_is_recorded_and_the_rest_go_on(tmp_path):
    bench = Bench(tmp_path)
    two = {"lr": {"choices": [0.01, 0.02]}, "dropout": None, "augment": None}

    def sometimes(fault, **more):
        return {"name": fault, "options": {"fault": fault, "above": 0.015, **more}, "search": two}

    suite = bench.suite(
        *(sometimes(fault) for fault in ("raise", "nan", "hang", "die")),
        {**sometimes("die", marker=str(tmp_path / "died")), "name": "dies once"},
        {"name": "memory", "options": {"fault": "memory"}, "search": two},
        {"name": "hopeless", "options": {"fault": "raise"}},
        stall_timeout="20s",
    )
    bench(*suite, "--trials", 50, "--seeds", 1, "--workers", 2, code=1)
    rows = bench.rows()
    causes = {
        "raise": "ValueError: [bold]no good",
        "nan": "became nan",
        "hang": "no progress for 20 s",
        "die": "died 3 times",
    }
    for name, cause in causes.items():
        assert (rows[name]["status"], rows[name]["trials"]) == (
            "done",
            {"complete": 1, "pruned": 0, "failed": 1},
        )
        assert cause in bench.trials(name)[1].error
    assert bench.trials("nan")[1].diverged
    assert (tmp_path / "died").exists()
    assert (
        rows["dies once"]["trials"] == rows["memory"]["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    )
    assert bench.trials("memory")[0].trainings[0].micro_batch == 4
    assert (rows["hopeless"]["status"], rows["hopeless"]["accuracy"]) == ("failed", None)
    assert "no good" in bench.entry("hopeless").error
    assert 3 <= rows["hopeless"]["trials"]["failed"] <= 4
    assert bench.processes() == []


def test_an_interrupted_run_goes_on_from_its_snapshot(tmp_path):
    bench = Bench(tmp_path)
    model = {"options": {"delay": 0.02}, "recipe": {"epochs": 40}}
    run = (*bench.suite(model, snapshot_interval="0.2s"), "--trials", 3, "--seeds", 1, "--workers", 1)
    folders = set()

    def snapshots():
        return {path: path.stat().st_mtime_ns for path in bench.files("studies/*/snapshots/*.safetensors")}

    for number, code in ((signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)):
        before = snapshots()
        process = bench.start(*run)
        wait_for(lambda before=before: snapshots() and snapshots() != before)
        folders |= {
            file.path for file in psutil.Process(process.pid).open_files() if file.path.endswith("bench.lock")
        }
        if number == signal.SIGINT:
            assert "Another bench command" in bench(*run, code=2).stderr
            os.killpg(process.pid, number)  # As a terminal does.
        else:
            process.send_signal(number)
        errors = process.communicate(timeout=60)[1]
        assert not any(word in errors for word in ("Traceback", "SIGTERM"))
        assert errors.endswith("goes on from there.\n") == (code == 130)
        assert process.returncode == code
        wait_for(lambda: not bench.processes(), 30)
    bench(*run)

    undisturbed = Bench(tmp_path / "undisturbed")
    undisturbed(*undisturbed.suite({"recipe": {"epochs": 40}}), *run[2:])
    assert [(t.settings, [r.curve for r in t.trainings]) for t in bench.trials()] == [
        (t.settings, [r.curve for r in t.trainings]) for t in undisturbed.trials()
    ]
    assert sum(bench.rows()["tiny"]["trials"].values()) == 3
    assert snapshots() == {}
    assert len(folders) == 3
    assert not any(Path(folder).parent.exists() for folder in folders)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", 5000], "5000 workers with 1 CPU each were asked for, and this machine has"),
        (["--gpus-per-trial", 64], "GPUs"),
        (["--address", "127.0.0.1:1"], "Cannot join a Ray cluster at 127.0.0.1:1"),
        (["--address", "ray://127.0.0.1:1"], "ray:// and other URLs are not supported"),
        (["--time", "30"], "Give a unit"),
        (["--trials", -1], "trials"),
        (["--model", "tyny"], "Did you mean 'tiny'?"),
        (["--set", "dropout=2"], "--set: dropout"),
    ],
)
def test_an_impossible_request_is_refused_before_anything_starts(tmp_path, arguments, message):
    bench = Bench(tmp_path, CUDA_VISIBLE_DEVICES="")
    assert message in bench(*bench.suite(), *arguments, code=2).stderr
    assert not bench.results.root.exists()


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's limits on another process")
def test_a_full_disk_stops_the_run_clearly_and_leaves_records_whole(tmp_path):
    bench = Bench(tmp_path)
    run = (*bench.suite({"options": {"delay": 0.02}}), "--trials", 6, "--seeds", 0, "--workers", 1)
    process = bench.start(*run)
    wait_for(lambda: bench.files("studies/*/trials/*.json"))
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (1000, 1000))  # Writes fail as on a full disk.
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors) == (2, False), errors
    assert "Cannot write" in errors
    assert 0 < len(bench.trials()) < 6
    assert bench.results.damaged == {}
    assert bench.files("**/*.partial") == []


def test_a_record_from_a_later_release_is_never_written_over(tmp_path):
    results = Results(tmp_path)
    results.write(results.trial_path("study", 0), Trial(format=99, number=0, settings={}))
    with results.locked(), pytest.raises(StoreError, match="upgrade bench"):
        results.trials("study")
