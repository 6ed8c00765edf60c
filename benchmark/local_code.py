"""Running a user's own Python file, which may import the files beside it."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from benchmark.errors import BrokenPluginError, PluginError, UntrustedCodeError, describe_with_location

_may_run: ContextVar[bool] = ContextVar("may_run_local_code", default=True)
_neighbours: dict[str, str] = {}
"""The top-level modules that local files import from beside them, each with the module that last did."""


@contextmanager
def installed_only() -> Iterator[None]:
    """Within this context, running a local file raises `UntrustedCodeError`."""
    token = _may_run.set(False)
    try:
        yield
    finally:
        _may_run.reset(token)


def source_files(path: Path) -> list[Path]:
    """Return `path`, and then the files in or below its folder that it imports, directly or not."""
    found, root = [path], path.parent
    for file in found:
        package = ".".join(file.relative_to(root).parts[:-1])
        for name in imported_names(_read(file), package):
            for parts in (name.split(".")[: end + 1] for end in range(name.count(".") + 1)):
                forms = (root.joinpath(*parts[:-1], f"{parts[-1]}.py"), root.joinpath(*parts, "__init__.py"))
                found += [form for form in forms if form not in found and form.is_file()]
    return found


def hash_of_sources(path: Path) -> str:
    """Hash the contents of `source_files`, and not their paths."""
    return hashlib.sha256(b"\0".join(map(_read, source_files(path)))).hexdigest()[:16]


def run_file(path: Path) -> ModuleType:
    """Return the file as a module. It is named by content, so that a cached module never hides an edit."""
    if not _may_run.get():
        raise UntrustedCodeError(f"Loading this model would run {path}.")
    name = f"bench_local_{hash_of_sources(path)}"
    _make_neighbours_importable(path, name)
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(_read(path), path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise BrokenPluginError(f"{path} fails to load: {describe_with_location(error)}") from error
    sys.modules[name].__file__ = str(path)
    return sys.modules[name]


@lru_cache(maxsize=256)
def imported_names(source: bytes, package: str | None) -> list[str]:
    """Return the dotted names that `source` imports. A file that does not parse fails later, when it runs."""
    names = []
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return names


def _make_neighbours_importable(path: Path, importer: str) -> None:
    """Put the file's folder on the import path, and forget other files' neighbours of the same names."""
    names = {file.relative_to(path.parent).parts[0].removesuffix(".py") for file in source_files(path)[1:]}
    stale = {name for name in names if _neighbours.get(name, importer) != importer}
    for module in [module for module in sys.modules if module.partition(".")[0] in stale] if stale else []:
        del sys.modules[module]
    _neighbours.update(dict.fromkeys(names, importer))
    if names:
        folder = str(path.parent.absolute())
        sys.path[:] = [folder, *(other for other in sys.path if other != folder)]
        importlib.invalidate_caches()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PluginError(f"Cannot read {path}: {error.strerror}.") from None
