"""Writes numbers as people read them. What was not measured is a dash."""

from typing import Any

MISSING = "–"
METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auc": "ROC AUC",
    "average_precision": "Average precision",
}
TRACK_NAMES = {"scratch": "from scratch", "pretrained": "pretrained"}


def metric_name(metric: str) -> str:
    """Return a metric's name as it is written inside a sentence."""
    name = METRIC_NAMES[metric]
    return name if name.isupper() else name[0].lower() + name[1:]


def percent(fraction: float | None, digits: int = 1) -> str:
    """Write a fraction as a percentage, without the sign."""
    if fraction is None:
        return MISSING
    # Rounding must not turn a score with mistakes in it into a perfect one.
    shown = min(100 * fraction, 100 - 10**-digits) if fraction < 1 - 1e-9 else 100
    return f"{shown:.{digits}f}"


def points(difference: float, digits: int = 2) -> str:
    """Write a difference of two fractions as signed percentage points."""
    return f"{100 * difference:+z.{digits}f}"


def count(number: float | None) -> str:
    """Write a number to three digits, such as `4.25M`."""
    return MISSING if number is None else "".join(_scaled(number))


def size(size_bytes: float | None) -> str:
    """Write a number of bytes, such as `88.2 MB`."""
    return MISSING if size_bytes is None else f"{' '.join(_scaled(size_bytes))}B"


def duration(seconds: float | None) -> str:
    """Write a time as `0.5 s`, `45 s`, `2.5 min` or `2.5 h`."""
    if seconds is None:
        return MISSING
    for unit, length, limit in (("s", 1, 99.5), ("min", 60, 99.5), ("h", 3600, float("inf"))):
        if (value := seconds / length) < limit:
            return f"{value:.1f} {unit}" if value < 9.95 else f"{value:.0f} {unit}"
    return MISSING


def milliseconds(value: float | None) -> str:
    """Write a latency, such as `1.5 ms`."""
    if value is None:
        return MISSING
    return f"{value:.2g} ms" if value < 10 else f"{value:.0f} ms"


def setting(value: Any) -> str:
    """Write the value of a hyperparameter."""
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _scaled(number: float) -> tuple[str, str]:
    for prefix in ("", "k", "M", "G"):
        if number < 999.5:
            return f"{number:.3g}", prefix
        number /= 1000
    return f"{number:.3g}", "T"
