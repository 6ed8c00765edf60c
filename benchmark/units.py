"""Numbers as people read them. What was not measured is a dash."""

from typing import Any

MISSING = "–"
METRIC_NAMES = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "macro_f1": "Macro F1"}
TRACK_NAMES = {"scratch": "from scratch", "pretrained": "pretrained"}


def percent(fraction: float | None, digits: int = 1) -> str:
    if fraction is None:
        return MISSING
    # Rounding must not turn a score with mistakes in it into a perfect one.
    shown = min(100 * fraction, 100 - 10**-digits) if fraction < 1 - 1e-9 else 100
    return f"{shown:.{digits}f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f}"


def count(number: float | None) -> str:
    if number is None:
        return MISSING
    for suffix in ("", "k", "M", "G"):
        if number < 999.5:
            return f"{number:.3g}{suffix}"
        number /= 1000
    return f"{number:.3g}T"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    for unit, size, limit in (("s", 1, 99.5), ("m", 60, 99.5), ("h", 3600, float("inf"))):
        if (value := seconds / size) < limit:
            return f"{value:.1f}{unit}" if value < 9.95 else f"{value:.0f}{unit}"
    return MISSING


def milliseconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.2g}ms" if value < 10 else f"{value:.0f}ms"


def setting(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}{'es' if noun.endswith('s') else 's'}"
