"""From a dataset's name to its stream of samples."""

import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from benchmark import registry
from benchmark.api.datasets import Column, DatasetPlugin, FileDataset, ImageSource, Sample
from benchmark.data.files import file_state, walk
from benchmark.data.labels import SPLITS, Label, SplitName, clean, clean_label, split_named
from benchmark.data.parallel import Progress
from benchmark.data.readers.archives import archive_stem
from benchmark.data.readers.columns import LABEL_PARTS
from benchmark.data.readers.layout import Answer, Layout, Reading, UnclearLayoutError
from benchmark.data.readers.layouts import read_layout, self_contained_tree
from benchmark.errors import BenchError, DataError, PluginError, describe, suggest
from benchmark.folders import data_folder
from benchmark.store.keys import key_of

NO_LABEL = "no label"
READERS_REVISION = 2
"""Raise it when the same files would give other samples."""


class PathDataset(FileDataset):
    """A folder, an archive or a table of the user's."""

    path: Path

    def samples(self) -> Path:
        return self.path


class CheckedSample(NamedTuple):
    """A `Sample` that has been checked, with its text in one spelling."""

    image: ImageSource
    label: Label
    """A sorted tuple, which may be empty, for every image of multi-label data."""

    split: SplitName
    group: str
    name: str
    problem: str
    """Why it must be left out, if that is plain without decoding it."""


@dataclass
class Source:
    """A dataset that has been found, and can list its samples."""

    name: str
    address: str
    """The name that opens it again from any working directory."""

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
        with self._explaining_errors():
            if self._path:
                return read_layout(self._path, self._options(), self.progress)
            files = self.plugin.depends_on()
            return Layout(self._plugin_samples, files=None if files is None else [Path(f) for f in files])

    def items(self) -> Iterator[CheckedSample]:
        """Yield the samples. Either every label is a tuple or none is."""
        with self._explaining_errors():
            several: bool | None = None
            waiting: list[CheckedSample] = []  # Unlabelled samples wait until the kind of label is known.
            for item in self._checked():
                if several is None and item.label == "":
                    waiting.append(item)
                    continue
                if several is None:
                    several = isinstance(item.label, tuple)
                    yield from (early._replace(label=() if several else "") for early in waiting)
                if several == isinstance(item.label, tuple):
                    yield item
                elif isinstance(item.label, str):
                    yield item._replace(label=(item.label,) if item.label else ())
                else:
                    raise DataError(
                        f"{self.name}: {item.name} has a list of labels, but earlier images have one name. "
                        "Give a list for every image of multi-label data."
                    )
            if several is None:
                yield from waiting

    def state(self) -> tuple[str, int | None]:
        """Return a hash that changes if the samples do, and about how many there are, if that is known."""
        plugin = type(self.plugin)
        code = None if plugin is PathDataset else (plugin.version, registry.source_hash(plugin))
        digest = hashlib.sha256(repr((READERS_REVISION, code)).encode())
        if self._path and (tree := self_contained_tree(self._path, self._options())):
            for folder in tree.descend():
                states = map(file_state, [*folder.images, *folder.other_files])
                digest.update(os.fsencode("\0".join([folder.prefix, *states])))
            return digest.hexdigest(), tree.image_count() or None
        digest.update(repr((self.layout.notes, self.layout.warnings)).encode())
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

    @cached_property
    def _path(self) -> Path | None:
        """The path that the plugin gives in place of samples, if it does."""
        with self._explaining_errors():
            found = self.plugin.samples()
        return Path(found).absolute() if isinstance(found, str | Path) else None

    def _options(self) -> Reading:
        plugin = self.plugin
        if not isinstance(plugin, FileDataset):
            return Reading(columns=plugin.column_names())
        return Reading(Path(), plugin.column_names(), plugin.images, plugin.exclude, plugin.label_pattern)

    def _plugin_samples(self) -> Iterable[Sample]:
        found = self.plugin.samples()
        assert not isinstance(found, Path)
        return found

    def _checked(self) -> Iterator[CheckedSample]:
        for position, sample in enumerate(self.layout.samples()):
            if not isinstance(sample, Sample):
                raise PluginError(
                    f"The dataset '{self.name}' must yield Sample objects, not {type(sample).__name__}."
                )
            if (label := self._label(sample.label)) is not None:
                name = clean(sample.name or _default_name(sample.image, position))
                image, problem = (b"", NO_LABEL) if label == "" else _detached(sample.image)
                yield CheckedSample(
                    image, label, self._split(sample.split, name), clean_label(sample.group), name, problem
                )

    def _label(self, given: Any) -> Label | None:
        """Return a label as the plugin renames it, or None if the plugin leaves its class out."""
        if isinstance(given, str) or not (
            isinstance(given, list | tuple | set | frozenset) or np.ndim(given)
        ):
            label = clean_label(given)
            renamed = self.plugin.relabel(label) if label else label
            return renamed if renamed in (None, label) else clean_label(renamed)
        names = map(self._label, given.tolist() if hasattr(given, "tolist") else given)
        return tuple(sorted({str(name) for name in names if name}))

    def _split(self, split: str | None, name: str) -> SplitName:
        if known := "train" if split is None else split_named(str(split)):
            return known
        raise DataError(
            f"{self.name}: {name} is in the unknown split '{split}'. {suggest(str(split), SPLITS)}"
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnclearLayoutError as error:
            answers = error.answers if isinstance(self.plugin, FileDataset) else ()
            lines = (f"To {answer.purpose}:\n  {self._command(answer)}" for answer in answers)
            raise DataError("\n".join([clean(error), *lines])) from None
        except BenchError:
            raise
        except Exception as error:
            raise DataError(f"The dataset '{self.name}' cannot be read: {describe(error)}") from error

    def _command(self, answer: Answer) -> str:
        """Return the command that reads this dataset with the options given so far, and with an answer."""
        options, dataset, added = self._options(), self.address, list(answer.arguments)
        if answer.dataset and answer.dataset.is_relative_to(dataset) and not options.exclude:
            dataset, added = str(answer.dataset), []
        answered = {part for part in get_args(Column) for text in added if text.startswith(f"{part}=")}
        if not answered.isdisjoint(LABEL_PARTS):
            answered.update(LABEL_PARTS)
        given = {
            "--column": [f"{part}={name}" for part, name in options.columns.items() if part not in answered],
            "--exclude": options.exclude,
            "--images": [str(options.images)] if options.images and "--images" not in added else [],
            "--label-pattern": [options.label_pattern] if options.label_pattern else [],
            "--bands": [",".join(map(str, self.bands))] if self.bands else [],
        }
        words = [word for option, values in given.items() for value in values for word in (option, value)]
        return clean(shlex.join(["bench", "inspect", dataset, *words, *added]))


def find_source(name: str, options: Mapping[str, Any] | None, progress: Progress) -> Source:
    """Find a plugin or a path. An installed plugin goes before a path of its name, which `./name` reaches."""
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
    files = PathDataset.parse({**options, "path": path}, f"dataset '{name}': options")
    short = path.name if path.is_dir() else archive_stem(path.name)
    return Source(clean(short) or "dataset", str(path), files, progress)


def signature(image: ImageSource) -> bytes:
    """Return a hash that is quick to take and changes whenever the image does."""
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
    """Return a copy that outlives the plugin's open file or reused buffer, or why none can be made."""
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
