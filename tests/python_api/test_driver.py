"""The driver process, and what is passed back from it."""

import json
import os
import signal
import time

import psutil
import pytest

from benchmark.errors import BenchError, DataError
from benchmark.python_api.driver import call_in_driver


def test_messages_prints_and_the_answer_come_back(capsys):
    def work(send):
        send("note", 1, 2)
        print("hello")
        return os.getpid()

    notes = []
    assert call_in_driver(work, {"note": lambda *note: notes.append(note)}) != os.getpid()
    assert (notes, capsys.readouterr().out) == ([(1, 2)], "hello\n")


def test_errors_keep_their_kind_and_a_crash_is_named():
    def refuse(send):
        raise DataError("no images")

    with pytest.raises(DataError, match="no images"):
        call_in_driver(refuse, {})
    with pytest.raises(BenchError, match="ended with code 3"):
        call_in_driver(lambda send: os._exit(3), {})


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_the_driver_cleans_up_before_an_interrupt_or_a_callbacks_error_goes_on(tmp_path, error):
    def work(send):
        try:
            send("started", os.getpid())
            time.sleep(100)
        finally:
            (tmp_path / "cleaned").touch()

    def started(pid):
        pids.append(pid)
        raise error

    pids, handler = [], signal.getsignal(signal.SIGINT)
    with pytest.raises(error):
        call_in_driver(work, {"started": started})
    assert (tmp_path / "cleaned").exists()
    assert not psutil.pid_exists(pids[0])
    assert signal.getsignal(signal.SIGINT) == handler


def test_tunes_own_loggers_work_in_the_callers_process(tmp_path):
    from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback

    from benchmark.execution.callback_relay import CallbackReceiver

    receiver, trial = (
        CallbackReceiver([JsonLoggerCallback(), TBXLoggerCallback()], tmp_path),
        ("a", "b", {"lr": 1}),
    )
    receiver.receive("on_trial_start", trial, {"iteration": 0})
    receiver.receive(
        "on_trial_result", trial, {"iteration": 1, "result": {"training_iteration": 1, "loss": 2}}
    )
    receiver.receive("on_trial_complete", trial, {"iteration": 2})
    assert json.loads((tmp_path / "a" / "result.json").read_text())["loss"] == 2
    assert any((tmp_path / "a").glob("events.*"))
    assert (receiver.trials[0].status, receiver.trials[0].last_result["loss"]) == ("TERMINATED", 2)
