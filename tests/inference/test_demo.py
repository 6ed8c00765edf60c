import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pillow_heif
import psutil
import pytest
from PIL import Image

import benchmark
from benchmark.inference.demo import answer_sentences
from benchmark.inference.predictions import Prediction
from benchmark.store.records import Decision
from tests.inference.conftest import CLASSES
from tests.support.browser import browser

DROP = """([target, name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(content)], name));
    const drop = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.querySelector(target).dispatchEvent(drop);
}"""
HOLD_AN_UPLOAD = """
import pathlib, signal, time
from benchmark.inference.uploads import upload_folder
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup it would be ignored.
with upload_folder() as folder:
    pathlib.Path(folder, "upload.png").touch()
    print(folder, flush=True)
    time.sleep(600)
"""


@pytest.fixture
def start(tmp_path):
    """Start Python in a process group of its own, as a shell would, with `temp` for its temporary files."""
    (tmp_path / "temp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp"), "GRADIO_SERVER_NAME": "127.0.0.2"}
    started = []

    def start(*words, **options):
        options |= {"stdout": subprocess.PIPE, "text": True, "env": environment, "start_new_session": True}
        started.append(subprocess.Popen([sys.executable, *words], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_the_page_classifies_one_upload_after_another_and_keeps_none(start):
    pytest.importorskip("gradio")
    server = start("-m", "benchmark", "demo", "photos/probe")
    pillow_heif.from_pillow(Image.open("new/1.png")).save("phone.heic")  # Which Chromium cannot decode.
    Image.new("RGB", (30, 30), "blue").save("blue.png")
    Path("notes.png").write_text("not a picture")
    model, address = benchmark.load_model("photos/probe"), server.stdout.readline().strip()
    assert {link.laddr.ip for link in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
    with browser() as opened:
        page = opened.page
        page.goto(address)
        page.get_by_text("Drop a picture on this page to try probe, which was trained on photos").wait_for()
        for name, target in (("phone.heic", "#upload input"), ("blue.png", "figure img"), ("blue.png", "h1")):
            page.locator("input[type=file]").wait_for(state="attached")
            page.evaluate(DROP, [target, shown := f"{len(target)}-{name}", list(Path(name).read_bytes())])
            page.locator("#answer", has_text=shown).wait_for()
            (expected,) = model.predict(name)
            assert page.get_by_test_id("label-output-value").inner_text().strip() == expected.label
            confidence = re.search(r"confidence of ([\d.]+)%", page.inner_text("#answer"))[1]
            assert float(confidence) == pytest.approx(100 * expected.confidence, abs=0.11)
            assert page.get_by_alt_text(f"Yellow speaks most for {expected.label}").is_visible()
        assert all(label in page.inner_text("body") for label in CLASSES)
        assert page.locator("img[src=x]").count() == 0
        page.locator("input[type=file]").set_input_files("notes.png")
        assert "notes.png cannot be read" in page.get_by_label("Problem").input_value()
        assert "blue.png" not in page.inner_text("body")
    assert (opened.outside, opened.errors) == ([], [])
    assert [
        path for path in Path("temp").glob("bench-demo-*/**/*") if path.is_file() and path.read_bytes()
    ] == []
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 130
    assert not list(Path("temp").glob("bench-demo-*"))


@pytest.mark.parametrize("ending", ["SIGHUP", "SIGKILL"])
def test_uploads_are_deleted_when_the_terminal_closes_or_the_demo_is_killed(start, ending):
    process = start("-c", HOLD_AN_UPLOAD, stderr=subprocess.PIPE)
    folder = Path(process.stdout.readline().strip())
    assert (folder / "upload.png").exists()
    os.killpg(process.pid, getattr(signal, ending))
    process.stderr.read()  # This ends when the cleaner, which shares the pipe, has exited.
    assert not folder.exists()


def test_the_answer_follows_the_thresholds():
    model = benchmark.load_model("photos/probe")
    entry = model.entry.model_copy(update={"decision": Decision(positive=["007"], thresholds=[0.125])})
    asking = replace(model, deployed=replace(model.deployed, entry=entry))
    assert answer_sentences(asking, Prediction(None, {}, positive=True, positive_probability=0.2)) == [
        "Is it 007? Yes: the probability is 20.0%, and the threshold 12.5%."
    ]
    assert answer_sentences(model, Prediction(None, {}, labels=["sea", "sun"])) == ["Labels: sea, sun."]
    none, warning = answer_sentences(model, Prediction(None, {}, labels=[], unfamiliar=True))
    assert (none, "unlike the training images" in warning) == ("No label reaches its threshold.", True)
