"""Checking that an optional part of bench is installed."""

from importlib.util import find_spec
from typing import Literal

from benchmark.errors import BenchError

MODULES = {"onnx": ("onnx", "onnxruntime", "onnxscript"), "demo": ("gradio",)}


def require(extra: Literal["onnx", "demo"]) -> None:
    """Raise an error with the command that installs `extra`, if any of its modules is missing."""
    if missing := [module for module in MODULES[extra] if find_spec(module) is None]:
        # The command installs from a path, because the name `bench` on a registry is another project.
        command = f'pip install ".[{extra}]"'
        raise BenchError(f"This needs {', '.join(missing)}. In the folder of bench's source, run: {command}")
