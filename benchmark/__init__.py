"""Benchmark image classifiers. Each name here is imported when first used, so that `bench` starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.errors import BenchError
    from benchmark.inference.classifier import load_model
    from benchmark.python_api.commands import load_leaderboard, run, tune

# None may share a name with a subpackage, since importing that would take its place.
__all__ = ["BenchError", "load_leaderboard", "load_model", "run", "tune"]

_HOMES = {
    "BenchError": "errors",
    "load_leaderboard": "python_api.commands",
    "load_model": "inference.classifier",
    "run": "python_api.commands",
    "tune": "python_api.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'benchmark' has no attribute '{name}'. It offers {', '.join(__all__)}.")
    return getattr(import_module(f"benchmark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
