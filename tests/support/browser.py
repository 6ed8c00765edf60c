"""A page in a real headless Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
LOCAL_HOSTS = (None, "127.0.0.1", "localhost")


@dataclass
class Browser:
    page: Any
    """Playwright's `Page`."""
    errors: list[str] = field(default_factory=list)
    """From the page's scripts and console."""
    outside: list[str] = field(default_factory=list)
    """Addresses beyond this machine that the page asked for. None of them is fetched."""


@contextmanager
def browser(width: int = 1280, height: int = 900) -> Iterator[Browser]:
    """Skips the test if Chromium or Playwright is not installed."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=QUIET)
        try:
            opened = Browser(chromium.new_page(viewport={"width": width, "height": height}))

            def refuse(route: Any) -> None:
                opened.outside.append(route.request.url)
                route.abort()

            opened.page.route(lambda url: urlsplit(url).hostname not in LOCAL_HOSTS, refuse)
            opened.page.on("pageerror", lambda error: opened.errors.append(str(error)))
            opened.page.on("console", lambda said: said.type == "error" and opened.errors.append(said.text))
            yield opened
        finally:
            chromium.close()
