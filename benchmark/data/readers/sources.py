"""From a dataset's name to its stream of samples."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmark import registry
from benchmark.api.datasets import DatasetPlugin, FileDataset, ImageSource, Sample
from benchmark.data.files import file_state, walk
from benchmark.data.labels import SPLITS, SplitName, clean, clean_label, split_named
from benchmark.data.parallel import Progress
from benchmark.data.readers.layout import Layout
from benchmark.data.readers.layouts import read_layout
from benchmark.errors import BenchError, DataError, PluginError, describe, suggest
from benchmark.folders import data_folder
from benchmark.store.keys import key_of

NO_LABEL = "no label"


class Files(FileDataset):
    """A folder, an archive or a table of the user's."""

    path: Path

    def samples(self) -> Path:
        return self.path


class CheckedSample(NamedTuple):
    """A `Sample` that has been checked, with its text in one spelling."""

    image: ImageSource
    label: str | tuple[str, ...]
    """A sorted tuple, which may be empty, for every image of multi-label data."""

    split: SplitName
    group: str
    name: str
    problem: str
    """Why it must be left out, if that is plain without decoding it."""


Item = CheckedSample


@dataclass
class Source:
    name: str
    address: str
    """What opens it again, from any working directory."""

    plugin: DatasetPlugin
    progress: Progress
    notes: Sequence[str] = ()

    @property
    def key(self) -> str:
        return key_of(self.address, repr(self.plugin), self.plugin.has_bursts())

    @property
    def bands(self) -> tuple[int, ...] | None:
        """The bands that the user chose, counted from 1: three for red, green and blue, or one for grey."""
        return self.plugin.bands if isinstance(self.plugin, FileDataset) else None

    @cached_property
    def layout(self) -> Layout:
        with self._blaming_plugin():
            found = self.plugin.samples()
            if isinstance(found, str | Path):
                return read_layout(Path(found).absolute(), self.plugin.column_names(), self.progress)
            files = self.plugin.depends_on()
            return Layout(self._plugin_samples, files=None if files is None else [Path(f) for f in files])

    def items(self) -> Iterator[CheckedSample]:
        multi_label = None
        with self._blaming_plugin():
            for position, sample in enumerate(self.layout.samples()):
                if not isinstance(sample, Sample):
                    raise PluginError(
                        f"The dataset '{self.name}' must yield Sample objects, not {type(sample).__name__}."
                    )
                label: str | tuple[str, ...]
                if isinstance(sample.label, list | tuple | set | frozenset):
                    renamed = (self.plugin.relabel(name) for name in map(clean_label, sample.label) if name)
                    label, multi_label = tuple(sorted({clean_label(name) for name in renamed if name})), True
                elif (label := clean_label(sample.label)) and (new := self.plugin.relabel(label)) != label:
                    if new is None:
                        continue
                    label = clean_label(new)
                name = clean(sample.name or _default_name(sample.image, position))
                group = clean_label(sample.group)
                image, problem = _detached(sample.image) if label != "" else (b"", NO_LABEL)
                if multi_label and isinstance(label, str):
                    label = (label,) if label else ()
                yield CheckedSample(image, label, self._split(sample.split, name), group, name, problem)

    def state(self) -> tuple[str, int | None]:
        """A hash that changes if anything about the samples does, and their number if that came for free."""
        plugin = type(self.plugin)
        code = None if plugin is Files else (plugin.version, registry.source_hash(plugin))
        digest = hashlib.sha256(repr((code, self.layout.notes)).encode())
        if self.layout.files is not None:
            for path in self.layout.files:
                for file in walk(path) if path.is_dir() else [path]:
                    digest.update(os.fsencode(file_state(file)))
            return digest.hexdigest(), None
        total = 0
        for item in self.items():
            digest.update(signature(item.image) + repr(item[1:]).encode())
            total += 1
        return digest.hexdigest(), total

    def _plugin_samples(self) -> Iterable[Sample]:
        found = self.plugin.samples()
        assert not isinstance(found, Path)
        return found

    def _split(self, split: str | None, name: str) -> SplitName:
        if known := "train" if split is None else split_named(str(split)):
            return known
        raise DataError(
            f"{self.name}: {name} is in the unknown split '{split}'. {suggest(str(split), SPLITS)}"
        )

    @contextmanager
    def _blaming_plugin(self) -> Iterator[None]:
        try:
            yield
        except BenchError:
            raise
        except Exception as error:
            raise DataError(f"The dataset '{self.name}' cannot be read: {describe(error)}") from error


def find_source(name: str, options: Mapping[str, Any] | None, progress: Progress) -> Source:
    """An installed plugin goes before a path of the same name, which `./name` reaches."""
    options = options or {}
    known = registry.installed("dataset")
    if name.partition(":")[0] in known:
        hidden = os.path.isdir(name) and Path.cwd() != data_folder()  # noqa: PTH112
        notes = [f"'{name}' is the installed dataset. For the folder of that name, write ./{name}."] * hidden
        return Source(name, name, _load_plugin(name, options), progress, notes)
    if file := registry.local_file(name):
        short = name.rpartition(".py:")[2] if ".py:" in name else file.stem
        return Source(short, registry.anchored(name, Path.cwd()), _load_plugin(name, options), progress)
    path = Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111  (links keep their names)
    if not (name and os.path.exists(path)):  # noqa: PTH110  (never raises)
        raise DataError(_not_found(name, path, known))
    files = Files.parse({**options, "path": path}, f"dataset '{name}': options")
    short = path.name if path.is_dir() else path.stem.removesuffix(".tar")
    return Source(clean(short) or "dataset", str(path), files, progress)


def signature(image: ImageSource) -> bytes:
    """A hash that is quick to take and changes whenever the image does."""
    if isinstance(image, str | Path):
        content = os.fsencode(file_state(image))
    elif isinstance(image, bytes):
        content = image
    else:
        array = np.asarray(image)
        content = f"{array.dtype}{array.shape}".encode() + array.tobytes()
    return hashlib.sha256(content).digest()[:16]


def _load_plugin(name: str, options: Mapping[str, Any]) -> DatasetPlugin:
    return registry.load_plugin("dataset", DatasetPlugin, name, options)  # type: ignore[type-abstract]


def _detached(image: Any) -> tuple[ImageSource, str]:
    """An image that outlives the plugin's open file or reused buffer, and any reason why there is none."""
    if isinstance(image, str | bytes | Path):
        return image, ""
    if isinstance(image, np.ndarray):
        return image.copy(), ""
    from benchmark.data.decode import OversizedImage, UnreadableImage, from_pillow

    try:
        return from_pillow(image), ""
    except OversizedImage:
        raise
    except UnreadableImage as error:
        return b"", error.reason


def _default_name(image: ImageSource, position: int) -> str:
    return Path(image).name if isinstance(image, str | Path) else f"#{position}"


def _not_found(name: str, path: Path, plugins: Iterable[str]) -> str:
    if Path(name).name == name and not path.suffix:
        folders = (entry.name for entry in Path.cwd().iterdir() if entry.is_dir())
        close = suggest(name.partition(":")[0], [*plugins, *folders])
        hint = close if close.startswith("Did") else suggest(name, plugins)
        return f"No dataset called '{name}' is installed, and there is no such path. {hint}"
    try:
        close = suggest(path.name, (entry.name for entry in path.parent.iterdir()))
    except OSError:
        close = ""
    return f"There is no file or folder {path}. {close if close.startswith('Did') else ''}".strip()
