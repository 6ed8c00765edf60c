"""The optional parts of an installation."""

from importlib.util import find_spec
from typing import Literal

from benchmark.errors import BenchError

MODULES = {"onnx": ("onnx", "onnxruntime", "onnxscript"), "demo": ("gradio",)}


def require(extra: Literal["onnx", "demo"]) -> None:
    if missing := [module for module in MODULES[extra] if find_spec(module) is None]:
        # By path, since the name `bench` on a registry is not this project.
        command = f'pip install ".[{extra}]"'
        raise BenchError(f"This needs {', '.join(missing)}. In the folder of bench's source, run: {command}")
