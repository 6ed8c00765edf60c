import shutil

import numpy as np
import pytest

from benchmark.errors import BenchError
from benchmark.leaderboard.compare import compare_entries
from benchmark.leaderboard.regression import changes_grid, compare_folders
from benchmark.store.results import Results
from tests.support.records import add_entry, make_test_set


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "macro_f1"])
def test_the_classes_add_up_to_the_difference(tmp_path, metric):
    tests = make_test_set([80, 60, 40], ["cat", "dog", "owl"])
    labels = np.array([tests.labels] * 3)
    add_entry(tmp_path, "perfect", test_set=tests, predicted=labels)
    blind = np.where(labels == 2, 3, labels)
    add_entry(tmp_path, "blind", test_set=tests, predicted=blind, outputs=["cat", "dog", "owl", "bat"])
    found = compare_entries(Results(tmp_path), "pets/perfect", "pets/blind", metric).as_dict()
    assert found["significant"]
    assert 0 < found["ci_low"] < found["difference"] < found["ci_high"]
    assert [found["classes"][0][key] for key in ("class", "recall_a", "recall_b")] == ["owl", 1, 0]
    assert sum(each["difference"] for each in found["classes"]) == pytest.approx(found["difference"])


def test_unlike_or_unscored_entries_are_refused(tmp_path):
    add_entry(tmp_path)
    add_entry(tmp_path, dataset="cars", test_set=make_test_set([9, 9]))
    add_entry(tmp_path, "broken", seeds=0, status="failed", error="Diverged")
    with pytest.raises(BenchError, match="not tested on the same images"):
        compare_entries(Results(tmp_path), "pets/net", "cars/net")
    with pytest.raises(BenchError, match=r"no test score \(failed: Diverged\)"):
        compare_entries(Results(tmp_path), "pets/net", "pets/broken")


def test_folders_are_compared_entry_by_entry(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    for model in ("same", "worse", "better", "failed", "missing", "unlike", "unscored"):
        add_entry(before, model, 0.8)
    add_entry(after, "same", 0.79, test_set=make_test_set(group=2))
    add_entry(after, "worse", 0.55)
    add_entry(after, "better", 0.97)
    add_entry(after, "failed", seeds=0, status="failed")
    add_entry(after, "unscored", seeds=0, status="skipped")
    add_entry(after, "unlike", 0.3, test_set=make_test_set([9, 9]))
    add_entry(after, "new", objective="macro_f1")
    changes, problems = compare_folders(before, after)
    assert (len(changes), problems) == (8, [])
    assert [change.name for change in changes] == [f"pets/{change.verdict}" for change in changes]
    assert {change.verdict for change in changes if change.is_regression} == {"worse", "failed"}
    worse = next(change.as_dict() for change in changes if change.verdict == "worse")
    assert (worse["before"], worse["after"], worse["difference"]) == pytest.approx((0.8, 0.55, -0.25))
    assert worse["p"] < worse["adjusted_p"] < 0.05


def test_folders_with_nothing_alike_do_not_pass_for_unchanged(tmp_path):
    add_entry(tmp_path / "before", "a")
    add_entry(tmp_path / "after", "b")
    with pytest.raises(BenchError, match="no like entries"):
        compare_folders(tmp_path / "before", tmp_path / "after")


def test_an_entry_is_never_its_own_evidence(tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    add_entry(before, "kept", 0.9)
    add_entry(before, "retrained", 0.8)
    shutil.copytree(before, after)
    add_entry(after, "renamed", 0.3)
    with pytest.raises(BenchError, match="pets/kept: the same trained model is in both"):
        compare_folders(before, after)
    with pytest.raises(BenchError, match="the same trained model"):
        compare_entries(Results(after), "pets", "pets/kept")
    add_entry(after, "retrained", 0.81)
    changes, _ = compare_folders(before, after)
    assert [change.verdict for change in changes] == ["not rerun", "same", "new"]
    assert changes_grid(changes).notes[-1] == "No significant drop among those tested. Not tested: 2."
