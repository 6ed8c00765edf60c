"""Benchmark image classifiers. Each name here is imported when first used, so that `bench` starts fast."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.errors import BenchError
    from benchmark.inference.classifier import load_model
    from benchmark.python_api.commands import (
        audit,
        compare,
        evaluate,
        export,
        inspect,
        load_leaderboard,
        report,
    )
    from benchmark.python_api.running import run, tune

__all__ = [
    "BenchError", "audit", "compare", "evaluate", "export", "inspect", "load_leaderboard", "load_model",
    "report", "run", "tune",
]  # fmt: skip

_HOMES = {
    "BenchError": "errors",
    "load_model": "inference.classifier",
    "run": "python_api.running",
    "tune": "python_api.running",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'benchmark' has no attribute '{name}'. It offers {', '.join(__all__)}.")
    return getattr(import_module(f"benchmark.{_HOMES.get(name, 'python_api.commands')}"), name)


def __dir__() -> list[str]:
    return __all__


class _ReportPackage(ModuleType):
    """`benchmark.report` is a subpackage and a function, so calling the subpackage calls the function."""

    @property
    def __wrapped__(self) -> Any:
        return __getattr__("report")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.__wrapped__(*arguments, **options)


import_module("benchmark.report").__class__ = _ReportPackage
