import shutil

import numpy as np
import pytest

from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.render.files import render
from benchmark.leaderboard.render.overview import mean_ranks
from benchmark.store.records import Budget
from benchmark.store.results import Results
from tests.support.records import HARDWARE, add_entry, guesses, make_test_set, make_training

UNPLANNED = {"seeds": 0, "data": None, "budget": None, "study": None}


def rows_of(*folders, **options):
    return {row["model"]: row for row in load_board(folders, **options).rows()}


def text_of(*folders, **options):
    return " ".join(render(load_board(folders, **options), "table", full=True).split())


def test_a_row_has_the_promised_keys(tmp_path):
    entry = add_entry(tmp_path, accuracy=0.8, trials=5)
    row = rows_of(tmp_path)["net"]
    expected = {
        "id": entry.id, "dataset": "pets", "track": "scratch", "status": "done", "rank": 1, "top5": None,
        "seeds": 3, "train_images": 1000, "test_images": 200, "parameters": 100_000, "best": entry.best,
        "trials": {"complete": 3, "pruned": 1, "failed": 1}, "search_seconds": 30, "train_seconds": 8,
        "validation_accuracy": entry.validation.accuracy,
    }  # fmt: skip
    assert {key: row[key] for key in expected} == expected
    assert row["ci_low"] < row["accuracy"] == pytest.approx(0.8)
    assert row["accuracy"] < min(row["ci_high"], row["top3"])
    assert row["macro_f1"] == pytest.approx(0.8, abs=0.01)


def test_only_like_is_ranked_with_like(tmp_path):
    add_entry(tmp_path, "strong", 0.9)
    add_entry(tmp_path, "weak", 0.5)
    add_entry(tmp_path, "pretrained", 0.99, track="pretrained")
    add_entry(tmp_path, "other-images", 0.3, test_set=make_test_set([40] * 4))
    ranks = {model: row["rank"] for model, row in rows_of(tmp_path).items()}
    assert ranks == {"strong": 1, "weak": 2, "pretrained": 1, "other-images": 1}
    assert text_of(tmp_path).count("pets (test set") >= 3


def test_failures_are_rows_with_a_cause_and_no_score(tmp_path):
    add_entry(tmp_path, "broken", status="failed", error="No such layer", **UNPLANNED)
    add_entry(tmp_path, "one-seed-died", 0.99, status="failed", error="Diverged")
    add_entry(tmp_path, "late", seeds=0, status="skipped", error="Did not fit --time")
    add_entry(tmp_path, "searched", seeds=0, trials=3)
    add_entry(tmp_path, "good")
    board = load_board([tmp_path])
    good, *rest = board.rows()
    assert len(board.tables) == 1
    assert good["model"] == "good"
    assert [(row["rank"], row["accuracy"], row["ci_low"]) for row in rest] == [(None, None, None)] * 4
    assert "broken: failed: No such layer." in text_of(tmp_path)
    assert "late: skipped: Did not fit --time." in text_of(tmp_path)


def test_classes_are_matched_by_name(tmp_path):
    tests = make_test_set([10, 10, 10], ["cat", "dog", "test only"])
    predicted = np.array([[2] * 10 + [1] * 10 + [0] * 10])
    add_entry(tmp_path, test_set=tests, outputs=["train only", "dog", "cat"], predicted=predicted)
    assert rows_of(tmp_path)["net"]["accuracy"] == pytest.approx(2 / 3)
    assert rows_of(tmp_path, metric="macro_f1")["net"]["score"] == pytest.approx(2 / 4)


def test_imbalanced_data_is_ranked_by_its_objective_beside_the_baseline(tmp_path):
    tests = make_test_set([400, 60, 40])
    options = {"test_set": tests, "objective": "balanced_accuracy"}
    add_entry(tmp_path, "majority", predicted=np.zeros((3, 500), int), **options)
    add_entry(tmp_path, "fair", 0.7, **options)
    rows = rows_of(tmp_path)
    assert [(model, row["rank"]) for model, row in rows.items()] == [("fair", 1), ("majority", 2)]
    assert rows["majority"]["score"] == rows["majority"]["majority_baseline"] == pytest.approx(1 / 3)
    assert rows["majority"]["ci_low"] < 0.8 < rows["majority"]["ci_high"]
    assert "majority-class baseline: 33.3. Its top-1: 80.0" in text_of(tmp_path)
    assert list(rows_of(tmp_path, metric="accuracy")) == ["majority", "fair"]


def test_caveats_are_flagged(tmp_path):
    tests = make_test_set([50, 4, 5], ["common", "rare", "enough"])
    plain = add_entry(tmp_path, "plain", test_set=tests)
    final = Results(tmp_path).final(plain.study, "0")
    changes = {
        "preprocessing": final.preprocessing.model_copy(update={"tta": True}),
        "training": final.training.model_copy(update={"micro_batch": 16}),
    }
    budget = Budget(trials=0, epochs=4, seeds=1, recipe_epochs=60, prune=True)
    add_entry(tmp_path, "odd", test_set=tests, seeds=1, budget=budget, final=changes)
    keys = ("shortened", "tta", "micro_batch", "seed_deviation_assumed", "small_classes")
    flags = {model: [row[key] for key in keys] for model, row in rows_of(tmp_path).items()}
    assert flags == {"plain": [False, False, None, False, ["rare"]], "odd": [True, True, 16, True, ["rare"]]}
    for words in ("4/60", "†1", "test-time augmentation", "micro-batches of 16", "Budgets differ: seeds"):
        assert words in text_of(tmp_path)
    assert "too few to judge: rare." in text_of(tmp_path)


def test_pareto_front(tmp_path):
    for model, accuracy, flops in (
        ("tiny", 0.6, 10),
        ("tied", 0.5, 10),
        ("waste", 0.6, 50),
        ("big", 0.9, 99),
    ):
        add_entry(tmp_path, model, accuracy, flops=flops)
    assert {model for model, row in rows_of(tmp_path).items() if row["pareto"]} == {"tiny", "big"}
    assert "latency_ms" in rows_of(tmp_path)["big"]["pareto_costs"]
    elsewhere = make_training(4).model_copy(update={"hardware": HARDWARE.model_copy(update={"name": "GPU"})})
    add_entry(tmp_path, "elsewhere", 0.4, final={"training": elsewhere})
    assert rows_of(tmp_path)["big"]["pareto_costs"] == ["parameters", "flops"]
    assert "different hardware: GPU; Test CPU" in text_of(tmp_path)


def test_a_newer_entry_replaces_an_older_one(tmp_path):
    old, new = add_entry(tmp_path, accuracy=0.9), add_entry(tmp_path, accuracy=0.5)

    def listed(**options):
        return [(row["id"], row["current"]) for row in load_board([tmp_path], **options).rows()]

    assert listed() == [(new.id, True)]
    assert listed(everything=True) == [(old.id, False), (new.id, True)]
    assert listed(ids=[old.id]) == [(old.id, False)]


def test_folders_merge_and_a_copied_entry_counts_once(tmp_path):
    add_entry(tmp_path / "a", "strong", 0.9)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    add_entry(tmp_path / "b", "weak", 0.5, test_set=make_test_set(group=2))
    rows = load_board([tmp_path / "a", tmp_path / "b"]).rows()
    assert [(row["model"], row["rank"]) for row in rows] == [("strong", 1), ("weak", 2)]


def test_filters_keep_ranks_and_sorting_puts_the_unmeasured_last(tmp_path):
    add_entry(tmp_path, "timm:big", 0.9, flops=500)
    add_entry(tmp_path, "timm:small", 0.5, flops=100)
    add_entry(tmp_path, "broken", status="failed", **UNPLANNED)
    add_entry(tmp_path, "elsewhere", dataset="cars")
    board = load_board([tmp_path], dataset="pets")
    assert [row["rank"] for row in board.narrowed(models=["*:small"]).rows()] == [2]
    assert [row["model"] for row in board.sorted_by("flops").rows()] == ["timm:small", "timm:big", "broken"]
    for mistake, message in (
        (lambda: board.sorted_by("flop"), "Did you mean 'flops'"),
        (lambda: board.narrowed(models=["timm:bug"]), "Did you mean 'timm:big'"),
        (lambda: board.narrowed(track="pretrained"), "pretrained track"),
        (lambda: load_board([tmp_path], dataset="pet"), "Did you mean 'pets'"),
        (lambda: load_board([tmp_path / "nowhere"]), "No results in"),
    ):
        with pytest.raises(BenchError, match=message):
            mistake()


def test_mean_rank_puts_missing_and_failed_last(tmp_path):
    tied = guesses(make_test_set(), 0.7)
    add_entry(tmp_path, "a", 0.9)
    add_entry(tmp_path, "b", predicted=tied)
    add_entry(tmp_path, "c", predicted=tied)
    add_entry(tmp_path, "a", dataset="cars", status="failed", **UNPLANNED)
    add_entry(tmp_path, "b", 0.3, dataset="cars")
    assert mean_ranks(load_board([tmp_path]).tables) == {"b": 1.75, "a": 2, "c": 2.75}
    assert "b 1.75 30.0 70.0 a 2.00 failed" in text_of(tmp_path)


@pytest.mark.parametrize("damage", ["entry", "final", "predictions", "short", "range", "test set", "missing"])
def test_a_damaged_record_is_named_and_the_rest_still_show(tmp_path, damage):
    add_entry(tmp_path, "whole")
    entry, results = (
        add_entry(tmp_path, "hurt", dataset="cars", test_set=make_test_set([9, 9])),
        Results(tmp_path),
    )
    path = {
        "entry": results.entry_path(entry.id),
        "final": results.final_path(entry.study, "1"),
        "test set": tmp_path / "tests" / f"{entry.test_set}.json",
    }.get(damage, results.attachment_path(entry.study, "1", "predictions"))
    if damage in ("short", "range"):
        top = np.zeros((3, 2), np.int32) if damage == "short" else np.full((18, 2), 2, np.int32)
        results.write_arrays(entry.study, "1", "predictions", {"top": top})
    elif damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:40])
    board = load_board([tmp_path])
    assert [str(path) in problem for problem in board.problems] == [True]
    expected = {("whole", "done", 1)} | (set() if damage == "entry" else {("hurt", "damaged", None)})
    assert {(row["model"], row["status"], row["rank"]) for row in board.rows()} == expected
