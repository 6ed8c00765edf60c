"""The limits on an image's size and on the decoders' memory, and the errors for unreadable images."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from benchmark.errors import DataError

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30


class UnreadableImage(DataError):
    """An image is missing or damaged. A dataset leaves it out."""

    def __init__(self, reason: str, name: str = "An image") -> None:
        super().__init__(f"{name} cannot be read: {reason}.")
        self.reason = reason


class OversizedImage(UnreadableImage):
    """An image is past a limit of size."""


class UnsupportedImage(UnreadableImage):
    """An image is sound, but reading it needs an option or a package, which the reason names."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise OversizedImage(f"its {width:,} × {height:,} pixels are past the limit of {MAX_PIXELS:,}")
    if not width * height:
        raise UnreadableImage("it has no pixels")


class MemoryQuota:
    """An amount that the decoding threads share, so that their memory does not grow with their number."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        """Wait until `amount` is free. One that is more than the total waits until it is alone."""
        amount = min(amount, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()


FILE_BYTES = MemoryQuota(256 << 20)
DECODED_PIXELS = MemoryQuota(64_000_000)
"""A thread that needs both takes `FILE_BYTES` first."""
