"""`benchmark.run` and `benchmark.tune`, which do their work in a driver process."""

from __future__ import annotations  # So that help and completion can read signatures with late imports.

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, cast

from benchmark.folders import results_folder
from benchmark.observer import Observer
from benchmark.python_api.driver import Send, call_in_driver
from benchmark.store.records import Objective

if TYPE_CHECKING:
    from pandas import DataFrame

Model = str | Path | type[Any]


class RunOptions(TypedDict, total=False):
    """The options of `bench run` and `bench tune`."""

    models: Model | Sequence[Model]
    datasets: str | Sequence[str]
    candidates: Model | Sequence[Model]
    trials: int
    epochs: float
    seeds: int
    seed: int
    time: str
    prune: bool
    refit: bool
    objective: Objective
    recipe: Mapping[str, object]
    folds: int
    positive: str | Sequence[str]
    recall: str | float
    false_alarms: str | float
    max_latency: str
    max_size: str
    workers: int
    gpus_per_trial: float
    device: Literal["cuda", "mps", "cpu"]
    address: str
    results: str | Path
    log: str | Sequence[str]
    dry_run: bool
    columns: Mapping[str, str]
    images: str | Path
    exclude: Sequence[str]
    label_pattern: str
    bands: Sequence[int]


def run(
    suite: str | Path | Mapping[str, Any], *, callbacks: Sequence[Any] = (), **options: Unpack[RunOptions]
) -> DataFrame:
    """Run what is missing of a suite, which may be a dict, and return its rows. A failed entry is a row."""
    return _carry_out("run", suite, None, dict(options), callbacks)


def tune(
    dataset: Any, *, name: str | None = None, callbacks: Sequence[Any] = (), **options: Unpack[RunOptions]
) -> DataFrame:
    """Find the best model and settings for a dataset, and return the rows. `name` is for data in memory."""
    return _carry_out("tune", dataset, name, dict(options), callbacks)


def _carry_out(
    verb: Literal["run", "tune"],
    what: Any,
    name: str | None,
    options: dict[str, Any],
    callbacks: Sequence[Any],
) -> DataFrame:
    started = time.time()
    from benchmark.leaderboard.board import load_board
    from benchmark.python_api.arguments import named_dataset, named_suite, plain
    from benchmark.python_api.display import board_frame
    from benchmark.python_api.progress import watching

    folder = results_folder(Path(options["results"]) if options.get("results") else None)
    options = plain(options, folder)
    what = named_dataset(what, name, folder) if verb == "tune" else named_suite(what, folder)
    handlers: dict[str, Callable[..., None]] = {}
    sent_callbacks = None
    if callbacks:
        from benchmark.execution.callback_relay import CallbackReceiver

        receiver = CallbackReceiver(
            callbacks if isinstance(callbacks, Sequence) else [callbacks], folder / "tune"
        )
        handlers["callback"], sent_callbacks = receiver.receive, receiver.beside_tune
    with watching(bool(options.get("dry_run"))) as observer:
        handlers["observer"] = lambda method, arguments, more: getattr(observer, method)(*arguments, **more)
        ids = call_in_driver(partial(_drive, verb, what, options, sent_callbacks, started), handlers)
    return board_frame(load_board([folder], ids=ids))


def _drive(
    verb: Literal["run", "tune"],
    what: Any,
    options: dict[str, Any],
    callbacks: list[Any] | None,
    started: float,
    send: Send,
) -> list[str]:
    """Run the request in the driver, and return the entries' ids. `callbacks` is `None` if there are none."""
    from benchmark.planning.request import make_request
    from benchmark.runner.run import run_request

    request = make_request(verb, what, options)
    if callbacks is not None:
        from benchmark.execution.callback_relay import CallbackSender

        callbacks.append(CallbackSender(partial(send, "callback")))
    observer = cast(Observer, _ObserverSender(send))
    return run_request(request, observer, callbacks or (), time.monotonic() - (time.time() - started)).ids


class _ObserverSender:
    """Stands for the caller's `Observer` in the driver, and sends it each call."""

    def __init__(self, send: Send) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., None]:
        getattr(Observer, method)  # Any other name is an error.
        return lambda *arguments, **more: self._send("observer", method, arguments, more)
