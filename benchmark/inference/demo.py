"""A page on this machine that classifies an uploaded picture."""

import os
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from benchmark.data.decode import MAX_FILE_BYTES, UnreadableImage
from benchmark.errors import BenchError
from benchmark.inference.classifier import Classifier

HOST = "127.0.0.1"
CLASSES_SHOWN = 5
PREVIEW_SIDE = 320


def serve(classifier: Classifier, port: int | None, ready: Callable[[str], None]) -> None:
    """Serve until interrupted, telling `ready` the address. Uploads are deleted at the end."""
    with TemporaryDirectory(prefix="bench-demo-") as uploads:
        # Gradio's variables could otherwise publish the page or open folders to it.
        for variable in [name for name in os.environ if name.startswith("GRADIO_")]:
            del os.environ[variable]
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=uploads, HF_HUB_OFFLINE="1")
        # Gradio calls its own server as it starts, and a proxy could not reach that.
        os.environ["no_proxy"] = HOST
        import gradio

        page = _page(gradio, classifier)
        try:
            _, address, _ = page.launch(
                server_name=HOST,
                server_port=port,
                share=False,
                ssr_mode=False,
                quiet=True,
                prevent_thread_lock=True,
                enable_monitoring=False,
                max_file_size=MAX_FILE_BYTES,
                footer_links=[],
                theme=gradio.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            )
        except OSError:
            raise BenchError(f"Cannot listen on port {port or 7860}. Choose another with --port.") from None
        try:
            ready(address)
            while True:
                time.sleep(3600)
        finally:
            page.close(verbose=False)


def _page(gradio: Any, classifier: Classifier) -> Any:
    def classify(upload: bytes | None) -> tuple[Any, Any, Any]:
        fine = gradio.Textbox(visible=False)
        if upload is None:
            return None, None, fine
        try:
            pixels = classifier.pixels(upload)
        except UnreadableImage as error:
            return None, None, gradio.Textbox(f"This file cannot be read: {error.reason}.", visible=True)
        side = max(len(pixels), PREVIEW_SIDE)
        preview = Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST)
        return preview, classifier.predict(upload, CLASSES_SHOWN)[0].top, fine

    # Names go only into labels, which Gradio shows as plain text.
    entry = classifier.entry
    with gradio.Blocks(title="bench demo", analytics_enabled=False) as page, gradio.Row():
        with gradio.Column():
            # A file and not gradio.Image, which would decode the picture in its own way.
            upload = gradio.File(label="Picture", type="binary", height=160)
            problem = gradio.Textbox(label="Problem", visible=False, interactive=False)
            seen = gradio.Image(label="As the model sees it", format="png", height=PREVIEW_SIDE, buttons=[])
        with gradio.Column():
            answer = gradio.Label(label=f"{entry.model} on {entry.dataset}")
        upload.change(classify, upload, [seen, answer, problem])
    return page
