import numpy as np
import pytest

from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.lookup import find_entry
from benchmark.leaderboard.recommendation import recommend
from benchmark.store.records import Bounds, Decision
from benchmark.store.results import Results
from tests.support.records import add_entry, make_held_out, make_test_set

LABELS = np.arange(1000) % 4


def held_out(wrong, margin=3.0, start=0):
    """Outputs that are wrong on the images at the positions `wrong`."""
    answers = LABELS.copy()
    answers[list(wrong)] = (answers[list(wrong)] + 1) % 4
    return make_held_out((margin * np.eye(4)[answers]).astype(np.float32), LABELS, start)


def chosen(folder):
    results = Results(folder)
    found = recommend(results, results.current_entries())
    marked = [row["id"] for row in load_board([folder]).rows() if row["recommended"]]
    assert marked == [found.entry.id] == [find_entry(results, "pets").id]
    return found


def test_held_out_images_choose_over_both_tracks_and_the_test_split_does_not(tmp_path):
    add_entry(tmp_path, "lucky", 0.99, held_out=0.7, trials=3)
    add_entry(tmp_path, "never searched", 0.6, held_out=0.9, track="pretrained")
    assert chosen(tmp_path).entry.model == "never searched"


def test_a_pair_is_compared_on_the_images_that_it_shares(tmp_path):
    add_entry(tmp_path, "probe", held_out=held_out(range(200)))  # 80% of all, and 100% of the last 200.
    add_entry(tmp_path, "network", held_out=held_out(range(980, 1000), start=800))  # 90% of the last 200.
    assert chosen(tmp_path).entry.model == "probe"


@pytest.mark.parametrize(
    ("cheap", "expected"),
    [
        (held_out(range(50, 152)), "cheap"),
        (held_out(range(50, 158)), "costly"),
        (held_out(range(50, 152), margin=0.5), "costly"),
    ],
    ids=["tied", "most of a standard error behind", "worse log loss"],
)
def test_the_cheaper_entry_wins_only_a_narrow_tie(tmp_path, cheap, expected):
    add_entry(tmp_path, "cheap", held_out=cheap, flops=10**6)
    add_entry(tmp_path, "costly", held_out=held_out(range(100)), flops=10**7)
    assert chosen(tmp_path).entry.model == expected


def test_log_loss_decides_only_what_the_objective_cannot(tmp_path):
    add_entry(tmp_path, "sure", held_out=held_out(range(50, 152)))
    add_entry(tmp_path, "unsure", held_out=held_out(range(100), margin=0.5))
    assert chosen(tmp_path).entry.model == "sure"
    add_entry(tmp_path, "unsure but better", held_out=held_out(range(60), margin=0.5))
    assert chosen(tmp_path).entry.model == "unsure but better"


def test_the_newest_entrys_bounds_hold(tmp_path):
    add_entry(tmp_path, "large", 0.95, flops=10**8)
    add_entry(tmp_path, "medium", 0.8, flops=4 * 10**6)
    add_entry(tmp_path, "small", 0.6, bounds=Bounds(latency_ms=5))
    assert chosen(tmp_path).entry.model == "medium"
    add_entry(tmp_path, "small", 0.6, bounds=Bounds(latency_ms=5, size_bytes=10**6))
    assert chosen(tmp_path).entry.model == "small"
    add_entry(tmp_path, "small", 0.6, bounds=Bounds(latency_ms=0.1))
    assert not chosen(tmp_path).within_bounds
    assert (
        load_board([tmp_path]).verdicts["pets"].startswith("No model is within 0.1 ms. The nearest is small")
    )


@pytest.mark.parametrize(("accuracy", "expected"), [(0.95, "old"), (0.5, "new")])
def test_an_entry_with_no_held_out_outputs_competes_by_its_validation_score(tmp_path, accuracy, expected):
    add_entry(tmp_path, "old", accuracy, trials=20, format=1)
    add_entry(tmp_path, "new", 0.8)
    assert chosen(tmp_path).entry.model == expected


@pytest.mark.parametrize(
    "options",
    [
        {"objective": "auc", "decision": Decision(positive=["class 1"])},
        {"objective": "average_precision", "test_set": make_test_set(multi_label=True)},
        {"objective": "macro_f1", "test_set": make_test_set(multi_label=True)},
    ],
)
def test_every_kind_of_target_can_be_chosen_for(tmp_path, options):
    add_entry(tmp_path, "good", 0.7, held_out=0.98, **options)
    add_entry(tmp_path, "poor", 0.9, held_out=0.4, **options)
    assert chosen(tmp_path).entry.model == "good"
