"""Finding plugins: by entry point, or as a class in a local file."""

import ast
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from benchmark.errors import BrokenPluginError, PluginError, describe, describe_with_location, suggest
from benchmark.local_code import hash_of_sources, imported_names, run_file

if TYPE_CHECKING:
    from benchmark.api import ModelPlugin
    from benchmark.api.plugin import Plugin

Kind = Literal["dataset", "model"]

_LOCAL = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w+))?")


@dataclass(frozen=True)
class InstalledPlugin:
    """An installed plugin, as `bench list` shows it."""

    name: str
    package: str
    summary: str


def installed(kind: Kind) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=f"bench.{kind}s"):
        found.setdefault(point.name, []).append(point)
    return found


def listings(kind: Kind) -> list[InstalledPlugin]:
    """The installed plugins, described from their source so that none is imported."""
    points = [point for _, same_name in sorted(installed(kind).items()) for point in same_name]
    return [InstalledPlugin(point.name, _package(point), _summary(point)) for point in points]


def local_file(name: str) -> Path | None:
    """Return the file in a name such as `mine.py:Net`, or `None` if it names no file."""
    match = _LOCAL.fullmatch(name)
    return Path(match["file"]).expanduser() if match else None


def anchored(name: str, folder: Path) -> str:
    """Return `name`, making its file absolute if it names a local class."""
    match = _LOCAL.fullmatch(name)
    return (
        f"{(folder / Path(match['file']).expanduser()).absolute()}{name[match.end('file') :]}"
        if match
        else name
    )


def load_plugin[P: Plugin](kind: Kind, base: type[P], name: str, options: Mapping[str, Any]) -> P:
    """Load the plugin called `name`, which is `plugin`, `plugin:argument`, `file.py` or `file.py:Class`."""
    values = dict(options)
    if local_file(name):
        found = local_class(name, base)
    else:
        short, _, argument = name.partition(":")
        found = _installed_class(kind, short, base)
        if argument and found.argument is None:
            raise PluginError(f"The {kind} '{short}' takes no argument, but was given '{argument}'.")
        if argument:
            values[found.argument] = argument
    if inspect.isabstract(found):
        raise PluginError(
            f"The {kind} '{name}' must define {', '.join(sorted(found.__abstractmethods__))}()."
        )
    return found.parse(values, f"{kind} '{name}': options")  # type: ignore[no-any-return]


def load_model(name: str, options: Mapping[str, Any]) -> ModelPlugin:
    from benchmark.api import ModelPlugin

    return load_plugin("model", ModelPlugin, name, options)  # type: ignore[type-abstract]


def model_class(name: str) -> type[ModelPlugin]:
    """Return the class of the model plugin called `name`, which may be a local file."""
    from benchmark.api import ModelPlugin

    found: type[ModelPlugin] = (
        local_class(name, ModelPlugin)
        if local_file(name)
        else _installed_class("model", name.partition(":")[0], ModelPlugin)
    )
    return found


def local_class(name: str, base: type[Any]) -> Any:
    """The subclass of `base` that `file.py:Class` names. `file.py` is enough if it defines only one."""
    match = _LOCAL.fullmatch(name)
    assert match
    path = Path(match["file"]).expanduser()
    module = run_file(path)
    fitting = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, base) and value.__module__ == module.__name__
    }
    if match["name"] is None and len(fitting) == 1:
        return next(iter(fitting.values()))
    if match["name"] not in fitting:
        problem = f"no {base.__name__} called '{match['name']}'" if match["name"] else "no single plugin"
        raise PluginError(
            f"{path} has {problem}. Write {path.name}:Class. {suggest(match['name'] or '', fitting)}"
        )
    return fitting[match["name"]]


@cache  # A process runs the code that it first imported, and a local file gets a new class when it changes.
def source_hash(cls: type[Any]) -> str:
    """A hash of the module that defines `cls`, and of the modules of its own package that it imports."""
    module = sys.modules[cls.__module__]
    if not module.__package__:
        return hash_of_sources(Path(inspect.getfile(cls)))
    package = module.__name__.partition(".")[0]
    sources: dict[str, bytes] = {}
    pending = [module.__name__]
    while pending:
        name = pending.pop()
        if name in sources or name.partition(".")[0] != package:
            continue
        spec = _find(name)
        if spec and spec.origin and spec.origin.endswith(".py"):
            sources[name] = Path(spec.origin).read_bytes()
            pending += imported_names(sources[name], spec.parent)
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@cache  # Scanning every package takes as long as the rest of a job's overhead.
def _installed_class(kind: Kind, name: str, base: type[Any]) -> Any:
    known = installed(kind)
    if name not in known:
        raise PluginError(f"No {kind} called '{name}' is installed. {suggest(name, known)}")
    point, *others = known[name]
    if others:
        packages = " and ".join(_package(point) for point in known[name])
        raise PluginError(f"The {kind} '{name}' is provided by {packages}. Uninstall or rename one.")
    try:
        found = point.load()
    except (Exception, SystemExit) as error:
        raise BrokenPluginError(
            f"The {kind} '{name}' of {_package(point)} fails to load: {describe_with_location(error)}"
        ) from error
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise BrokenPluginError(f"The {kind} '{name}' ({point.value}) is not a subclass of {base.__name__}.")
    return found


def _find(module: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but without importing the packages above the module."""
    parent, _, _ = module.rpartition(".")
    if not parent:
        return importlib.util.find_spec(module)
    above = _find(parent)
    folders = above.submodule_search_locations if above else None
    return PathFinder.find_spec(module, list(folders)) if folders else None


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def _summary(point: EntryPoint) -> str:
    spec = _find(point.module)
    if not (spec and spec.origin):
        return f"Broken: there is no module {point.module}."
    try:
        tree = ast.parse(Path(spec.origin).read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        return f"Broken: {describe(error)}"
    classes = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == point.attr)
    return next(((ast.get_docstring(node) or "").partition("\n")[0] for node in classes), "")
