"""The reference results are records as a release stored them: they must always open, whole."""

import re
from pathlib import Path

import pytest

from benchmark.leaderboard.board import load_board
from benchmark.store.results import Results

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"


def test_every_reference_record_opens_and_its_predictions_give_its_score():
    results = Results(REFERENCE)
    for entry in results.entries():
        assert results.study(entry.study).plugin == entry.plugin
        assert len(results.trials(entry.study)) >= entry.budget.trials
        labels = results.test_set(entry.test_set).labels
        for key in entry.finals:
            predicted = results.arrays(entry.study, key, "predictions")["top"][:, 0]
            assert (predicted == labels).mean() == pytest.approx(
                results.final(entry.study, key).test.accuracy
            )
    assert results.entries()
    assert results.damaged == {}


def test_the_manual_quotes_the_reference_results():
    rows = {row["id"][:6]: row for row in load_board([REFERENCE], everything=True).rows()}
    quoted = re.findall(
        r"\| `([0-9a-f]{6})` \| \**(\d+\.\d)%", (ROOT / "docs" / "performance.md").read_text()
    )
    assert quoted
    assert quoted == [(name, f"{100 * rows[name]['accuracy']:.1f}") for name, _ in quoted]
