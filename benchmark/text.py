"""Small pieces of text that several commands read or write."""

from collections.abc import Iterable
from contextlib import suppress

from benchmark.errors import BenchError


def plural(number: float, noun: str) -> str:
    """Return a number with its noun, such as `1 image` or `2,000 classes`."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,.10g} {noun}{ending}"


def some(names: Iterable[str], most: int = 5) -> str:
    """List the first few names for a message, and count the others."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def key_values(texts: Iterable[str], option: str, example: str) -> dict[str, str]:
    """Split the `KEY=VALUE` arguments of a command-line option."""
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise BenchError(f"Write {option} as KEY=VALUE, such as {example}, not '{text}'.")
        pairs[key.strip()] = value
    return pairs


def fraction(value: str | float, option: str) -> float:
    """Read a share that is written like `95%` or `0.95`."""
    text = str(value).strip().replace(",", ".")
    with suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return round(share, 12)
    raise BenchError(f"{option} must be a share from 0 to 1, written like 95% or 0.95, not '{value}'.")
