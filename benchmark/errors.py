"""The errors that bench explains to its user, and help in wording them."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchError(Exception):
    """Something the user can put right. The message names the cause and is shown without a traceback."""


class DataError(BenchError):
    """A dataset cannot be read or used."""


class PluginError(BenchError):
    """A plugin cannot be found or loaded, or breaks its contract."""


class BrokenPluginError(PluginError):
    """A plugin was named rightly but does not work. It fails its own entries and no others."""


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
    """An exception as the cause to show or record."""
    return str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"
