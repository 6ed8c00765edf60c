"""Small pieces of text that several commands read or write."""

from collections.abc import Iterable

from benchmark.errors import BenchError


def plural(number: float, noun: str) -> str:
    """Return a number with its noun, such as `1 image` or `2,000 classes`."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,.10g} {noun}{ending}"


def key_values(texts: Iterable[str], option: str, example: str) -> dict[str, str]:
    """Split the `KEY=VALUE` arguments of a command-line option."""
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise BenchError(f"Write {option} as KEY=VALUE, such as {example}, not '{text}'.")
        pairs[key.strip()] = value
    return pairs
