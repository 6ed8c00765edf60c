"""The errors that bench explains to its user, and help in wording them."""

import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class BenchError(Exception):
    """Something the user can put right. The message names the cause and is shown without a traceback."""


class DataError(BenchError):
    """A dataset cannot be read or used."""


class PluginError(BenchError):
    """A plugin cannot be found or loaded, or breaks its contract."""


class BrokenPluginError(PluginError):
    """A plugin was named rightly but does not work. It fails its own entries and no others."""


class UntrustedCodeError(PluginError):
    """A results folder names a local Python file, which the caller has not agreed to run."""


class WeightsError(BrokenPluginError):
    """Pretrained weights cannot be had."""


class StoreError(BenchError):
    """A results folder cannot be read or written."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the closest known name, or else the choices."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if close := get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean '{choices[close[0]]}'?"
    if not choices:
        return "There are none to choose from."
    shown = list(choices.values())[:30]
    return f"Choose from: {', '.join(shown)}{', …' if len(choices) > len(shown) else '.'}"


def describe(error: BaseException) -> str:
    """Return an exception as the cause to show or record."""
    return str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"


def describe_with_location(error: BaseException) -> str:
    """Like `describe`, but naming the last file and line of a plugin's code that the exception passed."""
    cause = error.__cause__ if isinstance(error, BenchError) else error
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(cause.__traceback__ if cause else None)
        if _is_plugin_code(frame.f_globals.get("__name__", ""), frame.f_code.co_filename)
    ]
    place = f" ({Path(frames[-1][0]).name}, line {frames[-1][1]})" if frames else ""
    return describe(error).removesuffix(place) + place


def _is_plugin_code(module: str, file: str) -> bool:
    libraries = ("benchmark", "torch", "numpy", "pydantic", "timm", "torchvision", "albumentations", "PIL")
    is_standard = file.startswith(("<", sysconfig.get_path("stdlib"))) and "site-packages" not in file
    return module.partition(".")[0] not in libraries and not is_standard
