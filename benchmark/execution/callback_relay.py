"""Calling Tune callbacks in another process than Tune's, so that they see their own process's objects."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray.tune import Callback
from ray.tune.experiment import Trial

from benchmark.errors import BenchError

STATUS_AFTER = {
    "on_trial_start": Trial.RUNNING,
    "on_trial_complete": Trial.TERMINATED,
    "on_trial_error": Trial.ERROR,
}


class CallbackSender(Callback):  # type: ignore[misc]
    """A callback that sends each of Tune's calls, as plain data, to a `CallbackReceiver`."""

    def __init__(self, send: Callable[..., None]) -> None:
        self.send = send

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune saves its callbacks, but bench resumes from its own records.

    def _forward(self, event: str, trials: Any = None, trial: Any = None, **info: Any) -> None:
        self.send(event, trial and (trial.trial_id, str(trial), trial.config), info)

    def setup(self, **info: Any) -> None:
        self._forward("setup", **info)

    def on_step_begin(self, **info: Any) -> None:
        self._forward("on_step_begin", **info)

    def on_step_end(self, **info: Any) -> None:
        self._forward("on_step_end", **info)

    def on_trial_start(self, **info: Any) -> None:
        self._forward("on_trial_start", **info)

    def on_trial_result(self, **info: Any) -> None:
        self._forward("on_trial_result", **info)

    def on_trial_complete(self, **info: Any) -> None:
        self._forward("on_trial_complete", **info)

    def on_trial_error(self, **info: Any) -> None:
        self._forward("on_trial_error", **info)

    def on_experiment_end(self, **info: Any) -> None:
        self._forward("on_experiment_end", **info)


class CallbackReceiver:
    """Repeats Tune's calls to the user's callbacks, with copies of the trials. Their files go in `folder`."""

    def __init__(self, callbacks: Sequence[Any], folder: Path) -> None:
        if wrong := [callback for callback in callbacks if not isinstance(callback, Callback)]:
            raise BenchError(f"callbacks takes instances of ray.tune.Callback, not {wrong[0]!r}.")
        self.beside_tune = [callback for callback in callbacks if _needs_ray(callback)]
        """The callbacks that must be sent to Tune's process, since they start Ray actors of their own."""
        self.callbacks = [callback for callback in callbacks if not _needs_ray(callback)]
        self.folder = folder
        self.trials: list[TrialCopy] = []
        self.by_id: dict[str, TrialCopy] = {}

    def receive(
        self, event: str, about: tuple[str, str, dict[str, Any]] | None, info: dict[str, Any]
    ) -> None:
        if event != "setup":
            info["trials"] = self.trials
        if about:
            if about[0] not in self.by_id:
                self.trials.append(self.by_id.setdefault(about[0], TrialCopy(*about, self.folder)))
            trial = info["trial"] = self.by_id[about[0]]
            trial.set_status(STATUS_AFTER.get(event, trial.status))
        for callback in self.callbacks:
            getattr(callback, event)(**info)
        if "result" in info:
            info["trial"].update_last_result(dict(info["result"]))


class TrialCopy(Trial):  # type: ignore[misc]
    """A Tune trial as a callback in another process sees it."""

    def __init__(self, trial_id: str, name: str, config: dict[str, Any], folder: Path) -> None:
        self.folder = folder / trial_id
        super().__init__(
            "bench",
            config=config,
            trial_id=trial_id,
            evaluated_params=config,
            trial_name_creator=lambda trial: name,
            stub=True,
        )

    @property
    def local_path(self) -> str:
        self.init_local_path()
        return str(self.folder)

    path = local_path

    def init_local_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)


def _needs_ray(callback: Any) -> bool:
    return any(base.__module__ == "ray.air.integrations.wandb" for base in type(callback).__mro__)
