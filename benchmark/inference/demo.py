"""A page on this machine that classifies an uploaded picture."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from markupsafe import Markup
from PIL import Image

from benchmark.data.decode import MAX_FILE_BYTES
from benchmark.errors import BenchError, PluginError
from benchmark.inference.classifier import Classifier
from benchmark.inference.inline_images import data_url
from benchmark.inference.predictions import Prediction
from benchmark.inference.uploads import upload_folder
from benchmark.tables import one_line
from benchmark.text import plural, some
from benchmark.units import percent

HOST = "127.0.0.1"
CLASSES_SHOWN = 5
CLASSES_NAMED = 10
DROP_ANYWHERE = """<script>
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const input = document.querySelector("input[type=file]");
  if (!input || !event.dataTransfer.files.length || event.target.closest("#upload")) return;
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
</script>"""
PICTURE = Markup(
    '<figure style="flex: 1; margin: 0"><img src="{0}" alt="{1}" style="width: 100%; border-radius: 4px">'
    "<figcaption>{1}</figcaption></figure>"
)


def serve(classifier: Classifier, port: int | None, ready: Callable[[str], None]) -> None:
    """Serve the page until interrupted, and call `ready` with its address once it is up."""
    with upload_folder() as uploads:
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
                head=DROP_ANYWHERE,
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


def introduction(classifier: Classifier) -> str:
    """Say what the page is for, and which classes the model knows."""
    entry, classes = classifier.entry, classifier.classes
    task = "gives it any number of" if classifier.target.multi_label else "puts it in one of"
    return (
        f"Drop a picture on this page to try {entry.model}, which was trained on {entry.dataset}. The model "
        f"{task} {plural(len(classes), 'class')}: {some(classes, CLASSES_NAMED)}. "
        "The picture stays on this machine, and is deleted once it has been read."
    )


def answer_sentences(classifier: Classifier, prediction: Prediction) -> list[str]:
    """Put a prediction into words, including what the entry's thresholds make of it."""
    sentences = []
    if prediction.positive is not None and (decision := classifier.entry.decision):
        threshold = 100 * (classifier.thresholds or [0.5])[0]
        sentences.append(
            f"Is it {' or '.join(decision.positive)}? {'Yes' if prediction.positive else 'No'}: the "
            f"probability is {percent(prediction.positive_probability)}%, and the threshold {threshold:.3g}%."
        )
    if prediction.labels is not None:
        labels = ", ".join(prediction.labels)
        sentences.append(f"Labels: {labels}." if labels else "No label reaches its threshold.")
    elif prediction.positive is None:
        sentences.append(f"It is {prediction.label}, with a confidence of {percent(prediction.confidence)}%.")
    if prediction.unfamiliar:
        sentences.append("This picture is unlike the training images, so the answer may well be wrong.")
    return sentences


def _paragraphs(sentences: list[str]) -> Markup:
    return Markup().join(Markup("<p>{}</p>").format(one_line(sentence)) for sentence in sentences)


def _pictures(classifier: Classifier, content: bytes, label: str) -> Markup:
    """Return the pictures inline, since Gradio's own component would keep them as files."""
    pictures = {"As the model sees it": Image.fromarray(classifier.pixels(content))}
    with suppress(PluginError):
        pictures[f"Yellow speaks most for {label}"] = classifier.explain(content, label)
    figures = (PICTURE.format(data_url(picture), one_line(caption)) for caption, picture in pictures.items())
    return Markup('<div style="display: flex; gap: 12px">{}</div>').format(Markup().join(figures))


def _page(gradio: Any, classifier: Classifier) -> Any:
    def classify(uploaded: str) -> Iterator[tuple[Any, ...]]:
        path = Path(uploaded)
        content = path.read_bytes()
        path.unlink()
        # The upload box is emptied at once, because a full one takes no other picture.
        yield None, "", None, "", gradio.Textbox(visible=False)
        (prediction,) = classifier.predict(content, CLASSES_SHOWN)
        keep = gradio.skip()
        if prediction.error:
            message = f"{path.name} cannot be read: {prediction.error}."
            yield keep, "", None, "", gradio.Textbox(message, visible=True)
            return
        words = _paragraphs([path.name, *answer_sentences(classifier, prediction)])
        pictures = _pictures(classifier, content, prediction.label or next(iter(prediction.top)))
        yield keep, words, prediction.top, pictures, keep

    entry, target = classifier.entry, classifier.target
    title = f"{entry.model} on {entry.dataset}"
    calibrated = classifier.deployed.attachment("held_out") is not None
    with gradio.Blocks(title="bench demo", analytics_enabled=False) as page:
        heading = Markup("<h1>{}</h1>").format(one_line(title))
        gradio.HTML(heading + _paragraphs([introduction(classifier)]), padding=False)
        with gradio.Row():
            with gradio.Column():
                # This is a file and not gradio.Image, which would decode the picture in its own way.
                upload = gradio.File(label="Picture", height=160, elem_id="upload")
                problem = gradio.Textbox(label="Problem", visible=False, interactive=False)
                pictures = gradio.HTML(padding=False)
            with gradio.Column():
                words = gradio.HTML(padding=False, elem_id="answer")
                bars = gradio.Label(
                    label="Confidence, calibrated on held-out images" if calibrated else "Confidence",
                    # The heading is the likeliest class, which a threshold may overrule.
                    show_heading=not (target.multi_label or target.positive),
                )
        shown = [upload, words, bars, pictures, problem]
        upload.upload(classify, upload, shown, show_progress="hidden", trigger_mode="multiple")
    return page
