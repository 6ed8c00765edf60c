"""Saving a class or function from a notebook or a script as a local plugin file.

Workers and later predictions need the code, and results are keyed by its content. The file holds the
definition, and before it the imports, definitions and values that it refers to.
"""

import ast
import builtins
import dis
import hashlib
import inspect
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from benchmark.errors import PluginError, StoreError, describe
from benchmark.folders import replacing
from benchmark.local_code import imported_names, source_files

Definition = ast.ClassDef | ast.FunctionDef
MOST_VALUE_BYTES = 2**20


def save_as_plugin(value: type[Any] | FunctionType, folder: Path) -> str:
    """Write `value` to a file in `folder` that is named by its content, and return `file.py:Name`."""
    name = value.__name__ if value.__name__.isidentifier() else "function"
    writer = _ModuleWriter()
    writer.add(name, value)
    if inspect.isclass(value) and (_is_importable(value) or not _definition(value)):
        writer.blocks.append(f"class {name}({name}):\n    pass")  # A local plugin is a class of its own file.
    text = "\n\n".join(writer.blocks).encode() + b"\n"
    files = _own_modules(text)
    main = f"{name}_plugin.py" if f"{name}.py".lower() in map(str.lower, files) else f"{name}.py"
    files[main] = text
    folder /= hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    try:
        for file, content in files.items():
            with replacing(folder / file) as partial:
                partial.write_bytes(content)
    except OSError as error:
        raise StoreError(f"Cannot write in {folder}: {error.strerror}.") from None
    return f"{folder / main}:{name}"


def _own_modules(source: bytes) -> dict[str, bytes]:
    """Return the files that `source` imports from the working folder or the script's, by relative path."""
    folders = {Path.cwd(), Path(sys.path[0]).absolute()}
    files: dict[str, bytes] = {}
    for name in imported_names(source, None):
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if file.suffix == ".py" and file.parent in folders:
            files |= {str(path.relative_to(file.parent)): path.read_bytes() for path in source_files(file)}
    return files


class _ModuleWriter:
    """Collects the statements that give names their values, each after those that it needs."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.names: set[str] = set()

    def add(self, name: str, value: Any) -> None:
        if name in self.names:
            return
        self.names.add(name)
        if isinstance(value, ModuleType):
            self.blocks.append(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif _is_importable(value):
            alias = f" as {name}" * (name != value.__name__)
            self.blocks.append(f"from {value.__module__} import {value.__name__}{alias}")
        elif definition := _definition(value):
            self._add_definition(name, value, definition)
        else:
            self.blocks.append(_assignment(name, value))

    def _add_definition(self, name: str, value: Any, definition: Definition) -> None:
        scope, source = _scope(value), ast.unparse(definition)
        for needed in _global_names(compile(source, name, "exec", dont_inherit=True)):
            if (
                needed in scope
                and needed != definition.name
                and scope[needed] is not vars(builtins).get(needed)
            ):
                self.add(needed, scope[needed])
        for node in ast.walk(definition):  # `import a.b` binds only `a`.
            dotted = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
            if dotted in sys.modules and dotted.partition(".")[0] in self.names and dotted not in self.names:
                self.names.add(dotted)
                self.blocks.append(f"import {dotted}")
        self.blocks.append(source + f"\n{name} = {definition.name}" * (name != definition.name))


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "__main__")
    name = getattr(value, "__name__", None)
    return (
        isinstance(name, str)
        and module is not sys.modules["__main__"]
        and getattr(module, name, None) is value
    )


def _functions(value: Any) -> list[FunctionType]:
    """Return a function itself, or the methods that were written in a class's body."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(member) for member in members if callable(member)]
    return [
        f
        for f in functions
        if isinstance(f, FunctionType) and f.__code__.co_qualname.startswith(value.__qualname__)
    ]


def _definition(value: Any) -> Definition | None:
    """Find the statement that defined a class or function, in its file or cell."""
    if not isinstance(value, type | FunctionType):
        return None
    code = next((function.__code__ for function in _functions(value)), None)
    module_file = getattr(sys.modules.get(value.__module__), "__file__", None)
    files = [code.co_filename] if code else [module_file] if module_file else list(reversed(linecache.cache))
    for file in files:
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
                if isinstance(node, Definition) and node.name == value.__name__:
                    first = min(part.lineno for part in (node, *node.decorator_list))
                    if not code or first <= code.co_firstlineno <= (node.end_lineno or first):
                        return node
    return None


def _scope(value: Any) -> dict[str, Any]:
    """Return the variables that a definition can see."""
    scope = dict(getattr(sys.modules.get(value.__module__), "__dict__", {}))
    scope |= {base.__name__: base for base in getattr(value, "__bases__", ())}
    for function in _functions(value):
        scope |= function.__globals__
        scope |= inspect.getclosurevars(function).nonlocals
    return scope


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the names that `code` reads from outside itself."""
    stored = {"__name__", "__annotations__"}
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            stored.add(instruction.argval)
        elif instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval not in stored:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _assignment(name: str, value: Any) -> str:
    """Return a statement that gives `name` this value: a literal if there is one, or else a pickle."""
    with suppress(ValueError, SyntaxError, TypeError):
        literal = ast.literal_eval(repr(value))
        if type(literal) is type(value) and literal == value:
            return (
                f"{name} = {{*{sorted(value, key=repr)!r}}}" if type(value) is set else f"{name} = {value!r}"
            )
    try:
        pickled = cloudpickle.dumps(value)
    except Exception as error:
        raise PluginError(f"The plugin uses '{name}', which cannot be saved: {describe(error)}") from None
    if len(pickled) > MOST_VALUE_BYTES:
        raise PluginError(
            f"The plugin uses '{name}', which is over 1 MB. Have the plugin load it from a file."
        )
    return f"import pickle\n{name} = pickle.loads({pickled!r})"
