"""The outcome of a contract check."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb

from benchmark.errors import BenchError, describe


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
        return Finding(check, False, describe(error) + _place(error))


def _place(error: BaseException) -> str:
    """The author's own line, since the deepest frame is usually inside a library."""
    cause = error.__cause__ if isinstance(error, BenchError) else error
    ours = Path(__file__).parents[1]
    frames = [
        frame
        for frame in (extract_tb(cause.__traceback__) if cause else [])
        if "site-packages" not in frame.filename
        and not frame.filename.startswith("<")
        and not Path(frame.filename).is_relative_to(ours)
    ]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
