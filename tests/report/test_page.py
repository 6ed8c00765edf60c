"""The page in a browser."""

import numpy as np
import pytest
from PIL import Image

from benchmark.leaderboard.board import load_board
from benchmark.report.page import write_report
from tests.report.pages import LONG, SHOWN, texts
from tests.support.browser import browser
from tests.support.records import add_entry, make_test_set

OPEN_ALL = "document.querySelectorAll('.entry').forEach(entry => entry.open = true)"
CUT_OFF = """[...document.querySelectorAll('html, .grid .scroll')]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText.slice(0, 60))"""
BROKEN_WORDS = """() => {
    const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); )
        for (const word of node.data.matchAll(/[A-Za-z0-9]+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    return broken;
}"""
A4_TEXT_WIDTH = 688


@pytest.fixture(scope="module")
def chromium():
    with browser() as opened:
        opened.page.set_default_timeout(20_000)
        yield opened


@pytest.fixture
def page(chromium, folder, tmp_path):
    """The report, away from its results folder."""
    alone = tmp_path / "alone.html"
    alone.write_bytes((folder / "report.html").read_bytes())
    chromium.page.set_viewport_size({"width": 1280, "height": 900})
    chromium.page.emulate_media(media="screen", color_scheme="light")
    chromium.page.goto(alone.as_uri())
    yield chromium.page
    assert (chromium.errors, chromium.outside) == ([], [])


def opened_ids(page):
    return page.evaluate("[...document.querySelectorAll('.entry[open]')].map(entry => entry.dataset.id)")


def section(page, entry_id):
    page.evaluate(OPEN_ALL)
    return " ".join(page.locator(f".entry[data-id={entry_id}]").inner_text().split())


def test_each_dataset_opens_with_its_verdict(page, folder):
    verdicts = load_board([folder]).verdicts
    shown = page.locator(".dataset > h2 + .verdict").all_inner_texts()
    assert [text.strip() for text in shown] == [verdicts["pets"].replace("\x07", "\\x07"), verdicts["scans"]]
    assert shown[1].startswith("Use ensemble")


def test_names_stay_text_and_variants_say_what_differs(page):
    names = set(page.locator(".board > .flow a").all_inner_texts())
    assert names == {"tuned", SHOWN, "broken", "ensemble", LONG, f"{LONG} (size=112)"}
    assert page.locator("#x").count() == 0


def test_links_open_an_entry(page):
    page.locator(".overview tr", has_text="tuned").get_by_role("link").click()
    assert opened_ids(page) == ["a1"]
    page.evaluate("location.hash = 'scans-ensemble-f6'")
    page.locator(".entry[open][data-id=f6]").get_by_role("link").last.click()
    assert set(opened_ids(page)) == {"a1", "f6", "e5"}
    page.goto(page.url.partition("#")[0] + "#d4")
    page.reload()
    assert opened_ids(page) == ["d4"]


def test_an_entry_shows_its_command_classes_and_mistakes(page):
    text = section(page, "a1")
    for expected in (
        "bench tune pets --trials 15",
        "3 (few)",
        "Worst by",
        "3 trials failed: The loss diverged.",
    ):
        assert expected in text
    mistakes = page.locator("[data-id=a1] .mistake")
    assert mistakes.count() == 12
    assert all(name.endswith(".png") for name in mistakes.locator("code").all_inner_texts())
    assert "bench tune scans --model ensemble" in section(page, "f6")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_a_failed_entry_shows_its_cause_and_folds_its_traceback(page):
    assert SHOWN in section(page, "c3")
    assert "mine.py:12" not in section(page, "c3")
    page.get_by_text("Traceback", exact=True).click()
    assert "mine.py:12" in section(page, "c3")


def test_ensembles_screening_folds_and_twins_are_shown(page):
    text = section(page, "f6")
    for expected in (f"{LONG} 0.50 d4", "Cross-validation", "leaves out 2 images with a twin", "Sensitivity"):
        assert expected in text
    assert "Training" not in text
    screening = " ".join(page.locator(".screening").inner_text().split())
    assert "1 of 2 candidates screened out" in screening
    assert screening.index("finalist") < screening.index("slow dropped 61.0 200 – It was far behind.")


@pytest.mark.parametrize(
    ("media", "width"), [("screen", 390), ("screen", 768), ("screen", 1024), ("print", A4_TEXT_WIDTH)]
)
def test_nothing_is_cut_off_broken_or_shrunk(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate(OPEN_ALL)
    assert (page.evaluate(CUT_OFF), page.evaluate(BROKEN_WORDS)) == ([], [])
    scales = "[...document.querySelectorAll('.plots img')].map(image => image.width / image.naturalWidth)"
    assert min(page.evaluate(scales)) > 0.85


def test_the_dark_theme_covers_the_plots_but_not_paper(page):
    def brightness():
        plot = page.locator(".plots img").first
        plot.screenshot(path=(path := page.url.removeprefix("file://") + ".png"))
        return np.array(Image.open(path).convert("L")).mean()

    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(26, 26, 26)"
    page.emulate_media(media="print")
    assert brightness() > 200
    assert page.get_by_text("To repeat it").first.evaluate("heading => heading.checkVisibility()")


def test_the_buttons_save_a_plot(page, tmp_path):
    page.evaluate(OPEN_ALL)
    for name, kind in (("accuracy", "PNG"), ("confusion", "PNG"), ("accuracy", "SVG")):
        with page.expect_download() as started:
            page.locator(f"[data-name=pets-tuned-a1-{name}]").get_by_role("button", name=kind).click()
        started.value.save_as(tmp_path / started.value.suggested_filename)
    assert [np.array(Image.open(path).convert("L")).std() > 10 for path in tmp_path.glob("*.png")] == [
        True
    ] * 2
    assert "Epoch" in texts((tmp_path / "pets-tuned-a1-accuracy.svg").read_bytes())


def test_a_matrix_of_100_classes_can_be_read_and_searched(page, tmp_path):
    predicted = np.repeat(np.arange(100), 4)
    predicted[4 * 77 : 4 * 77 + 3] = 5
    add_entry(tmp_path, test_set=make_test_set([4] * 100), predicted=predicted[None])
    write_report(load_board([tmp_path]), tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.evaluate(OPEN_ALL)
    page.get_by_text("The matrix of 100 classes").click()
    page.get_by_label("Find a class").fill("class 77")
    worst, _, _, whole = page.locator(".classes tbody tr:visible").all()
    assert worst.locator("td").all_inner_texts() == [
        "class 77",
        "4 (few)",
        "100.0",
        "25.0",
        "40.0",
        "class 5 (75.0%)",
    ]
    cells = whole.locator("td").all_inner_texts()
    assert (len(cells), {at: text for at, text in enumerate(cells) if text}) == (100, {5: "75", 77: "25"})
