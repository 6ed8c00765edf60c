"""The Tune callbacks behind `--log`."""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.errors import BenchError, suggest
from benchmark.execution.machine import has_home

NEEDED_MODULES = {"tensorboard": ("tensorboardX",), "mlflow": ("mlflow", "sqlalchemy", "alembic")}


def make_loggers(names: Iterable[str], results_folder: Path) -> list[Any]:
    """Return a Tune callback for each name. Each writes to a subfolder of that name, from the first trial."""
    names = list(dict.fromkeys(names))
    for name in names:
        if name not in NEEDED_MODULES:
            raise BenchError(f"--log has no logger '{name}'. {suggest(name, NEEDED_MODULES)}")
        if not all(find_spec(module) for module in NEEDED_MODULES[name]):
            raise BenchError(
                f"""--log {name} needs an extra: run `pip install ".[{name}]"` in bench's source."""
            )
    if not names:
        return []
    if not has_home():
        raise BenchError("--log needs a home folder, and this user has none. Set HOME.")
    if "mlflow" in names:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # It would report its use to its makers.
    from benchmark.execution.trial_loggers import MlflowLogger, TensorBoardLogger

    loggers = {"tensorboard": TensorBoardLogger, "mlflow": MlflowLogger}
    return [loggers[name](results_folder.absolute() / name) for name in names]
