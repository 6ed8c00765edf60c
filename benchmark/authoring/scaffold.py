"""Writing a new plugin package."""

import os
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from benchmark.errors import BenchError
from benchmark.registry import Kind, installed

# The name goes into paths, TOML and Python, and these characters mean nothing special in any of them.
_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
LONGEST_NAME = 60
RESERVED = ("plugins", "suites")
"""These names are refused, because their packages would clash with bench's own."""


def write_package(kind: Kind, name: str, parent: Path) -> Path:
    """Write the package into a new folder in `parent`, and return the file with the plugin's class."""
    if not _NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise BenchError(
            f"'{name}' cannot name a plugin. Start with a letter, and use up to {LONGEST_NAME} lower-case "
            "letters and digits, joined by - or _, as in my-net."
        )
    if name in RESERVED or name in installed("model") or name in installed("dataset"):
        raise BenchError(f"The name '{name}' is taken. Choose another: `bench list` shows what is installed.")
    folder, package = parent / f"bench-{name}", f"bench_{name.replace('-', '_')}"
    if os.path.lexists(folder):
        raise BenchError(f"{folder} already exists. Choose another name, or remove it.")
    source = folder / package / "__init__.py"
    files = {
        folder / "pyproject.toml": "pyproject.toml.jinja",
        source: f"{kind}.py.jinja",
        folder / "tests" / "test_contract.py": "test_contract.py.jinja",
    }
    templates = Environment(
        loader=PackageLoader("benchmark.authoring", ""), undefined=StrictUndefined, keep_trailing_newline=True
    )
    for path, template in files.items():
        text = templates.get_template(template).render(kind=kind, name=name, package=package)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        except OSError as error:
            raise BenchError(f"Cannot write {path}: {error.strerror}.") from None
    return source
