"""The outcome of a contract check."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmark.errors import describe_with_location


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    detail: str = ""


def attempt(check: str, work: Callable[[], str | None]) -> Finding:
    """`work` raises if the check fails, and may return a remark if it passes."""
    try:
        return Finding(check, True, work() or "")
    except (Exception, SystemExit) as error:
        return Finding(check, False, describe_with_location(error))
