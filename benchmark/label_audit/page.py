"""A self-contained web page with the pictures that an audit suspects."""

from pathlib import Path

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader
from PIL import Image

from benchmark.data.parallel import Progress, silent
from benchmark.destination import check_destination, write_file
from benchmark.inference.inline_images import data_url
from benchmark.label_audit.suspects import LabelAudit, label_text
from benchmark.tables import one_line

SIGNATURE = b'<meta name="generator" content="bench audit">'
PICTURES = 200
SIDE = 224


def check_page(path: Path, force: bool) -> None:
    """Raise an error unless `path` is new or holds an earlier audit page, or `force` is set."""
    check_destination(path, force, SIGNATURE)


def write_page(
    audit: LabelAudit, path: Path, force: bool = False, top: int | None = None, progress: Progress = silent
) -> None:
    """Write a page of the pictures for which another label is likelier, up to `top` of them."""
    dataset = audit.dataset
    shown = audit.suspects[: top or PICTURES]
    rows = [audit.row(at) for at in shown]
    pixels = np.load(dataset.prepared(min(dataset.image_size, SIDE), None, progress), mmap_mode="r")
    for row, at in zip(rows, shown, strict=True):
        # The prepared pixels are square, so the picture gets its own shape back.
        shape = np.ceil(dataset.sizes[at] * SIDE / dataset.sizes[at].max()).astype(int).tolist()
        row["picture"] = data_url(Image.fromarray(pixels[at]).resize(shape, Image.Resampling.BICUBIC))
    loader = ChoiceLoader([PackageLoader("benchmark.label_audit", ""), PackageLoader("benchmark", "report")])
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.filters |= {"label": label_text, "plain": one_line}
    page = templates.get_template("audit.html.jinja").render(audit=audit, rows=rows)
    write_file(path, page.encode(), force, SIGNATURE)
