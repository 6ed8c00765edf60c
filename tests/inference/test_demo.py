import os
import signal
import subprocess
import sys
from pathlib import Path

import pillow_heif
import psutil
import pytest
from PIL import Image

import benchmark
from tests.inference.conftest import CLASSES
from tests.support.browser import browser


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("gradio")
    (tmp_path / "temp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp"), "GRADIO_SERVER_NAME": "127.0.0.2"}
    command = [sys.executable, "-m", "benchmark", "demo", "photos/probe"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_page_classifies_uploads_and_keeps_to_this_machine(server):
    pillow_heif.from_pillow(Image.open("new/1.png")).save("phone.heic")  # Which Chromium cannot decode.
    Path("notes.png").write_text("not a picture")
    (expected,) = benchmark.load_model("photos/probe").predict("phone.heic")
    address = server.stdout.readline().strip()
    assert {link.laddr.ip for link in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
    with browser() as opened:
        page = opened.page
        page.goto(address)
        page.locator("input[type=file]").first.set_input_files("phone.heic")
        assert page.get_by_test_id("label-output-value").inner_text().strip() == expected.label
        assert f"{expected.confidence:.0%}" in page.inner_text("body")
        assert all(label in page.inner_text("body") for label in CLASSES)
        assert page.locator("img[src=x]").count() == 0
        page.reload()
        page.locator("input[type=file]").first.set_input_files("notes.png")
        assert "cannot be read" in page.get_by_label("Problem").input_value()
    assert (opened.outside, opened.errors) == ([], [])
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 130
    assert not list(Path("temp").glob("bench-demo-*"))
