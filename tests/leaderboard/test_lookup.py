import pytest

from benchmark.errors import BenchError
from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.lookup import find_entry
from benchmark.store.results import Results
from tests.support.records import add_entry, make_test_set


def test_an_entry_is_found_by_id_or_by_name(tmp_path):
    old = add_entry(tmp_path, "timm:hf-hub:org/net", dataset="hf:org/pets", id="abc123")
    new = add_entry(tmp_path, "timm:hf-hub:org/net", dataset="hf:org/pets", id="abd456")
    results = Results(tmp_path)
    assert find_entry(results, "abc123") == find_entry(results, "abc") == old
    assert find_entry(results, "hf:org/pets/timm:hf-hub:org/net") == find_entry(results, "hf:org/pets") == new
    for name, message in (
        ("ab", "several entries.*abc123"),
        ("hf:org/pet", "Did you mean"),
        ("", "No entry"),
    ):
        with pytest.raises(BenchError, match=message):
            find_entry(results, name)


def test_a_dataset_means_its_best_on_validation_not_on_test(tmp_path):
    lucky = add_entry(tmp_path, "lucky", 0.9, trials=1, format=1)
    better = lucky.validation.model_copy(update={"accuracy": 0.95})
    chosen = add_entry(tmp_path, "chosen", 0.6, trials=1, validation=better, format=1)
    best = better.model_copy(update={"accuracy": 1.0})
    add_entry(tmp_path, "no weights", seeds=0, trials=1, validation=best)
    add_entry(tmp_path, "failed", trials=1, validation=best, status="failed")
    assert find_entry(Results(tmp_path), "pets") == chosen


def test_the_test_score_never_stands_in_for_validation(tmp_path):
    add_entry(tmp_path, "a", 0.9, format=1)
    add_entry(tmp_path, "b", 0.5, format=1)
    with pytest.raises(BenchError, match="no validation score"):
        find_entry(Results(tmp_path), "pets")


def test_datasets_of_one_name_are_told_apart_by_path(tmp_path, monkeypatch):
    first = add_entry(tmp_path, dataset_source=str(tmp_path / "a" / "pets"))
    add_entry(tmp_path, dataset_source=str(tmp_path / "b" / "pets"), test_set=make_test_set([9, 9]))
    monkeypatch.chdir(tmp_path)
    assert find_entry(Results(tmp_path), "a/pets") == find_entry(Results(tmp_path), "./a/pets/net") == first
    for name in ("pets", "pets/net"):
        with pytest.raises(BenchError, match="several entries"):
            find_entry(Results(tmp_path), name)


def names_on_board(folder, **options):
    return sorted((row["dataset"], row["label"]) for row in load_board([folder], **options).rows())


def test_two_folders_of_one_name_are_two_datasets(tmp_path):
    first = add_entry(tmp_path, dataset="images", dataset_source="/data/siteA/images")
    add_entry(tmp_path, dataset="images", dataset_source="/data/siteB/images", test_set=make_test_set([9, 9]))
    assert names_on_board(tmp_path) == [("siteA/images", "net"), ("siteB/images", "net")]
    assert names_on_board(tmp_path, dataset="siteB/images") == [("siteB/images", "net")]
    assert (
        find_entry(Results(tmp_path), "siteA/images")
        == find_entry(Results(tmp_path), "siteA/images/net")
        == first
    )


def test_one_dataset_under_two_names_or_paths_has_one_table(tmp_path):
    add_entry(tmp_path, "a", dataset="siteA/images", dataset_source="/data/siteA/images")
    add_entry(tmp_path, "b", dataset="images", dataset_source="/data/siteA/images")
    add_entry(tmp_path, "c", dataset="images", dataset_source="/copy/images")
    assert names_on_board(tmp_path, dataset="images") == [("images", "a"), ("images", "b"), ("images", "c")]
    assert names_on_board(tmp_path, dataset="siteA/images") == names_on_board(tmp_path)


def test_two_label_columns_of_one_table_are_two_datasets(tmp_path):
    breed = add_entry(tmp_path, dataset_options={"columns": {"label": "breed", "image": "file"}})
    options = {"columns": {"label": "age", "image": "file"}}
    add_entry(tmp_path, dataset_options=options, test_set=make_test_set([9, 9]))
    assert names_on_board(tmp_path) == [("pets (label=age)", "net"), ("pets (label=breed)", "net")]
    assert find_entry(Results(tmp_path), "pets (label=breed)") == breed
    with pytest.raises(BenchError, match=r"different datasets.*pets \(label=age\)/net"):
        find_entry(Results(tmp_path), "pets")


def test_variants_stand_side_by_side(tmp_path):
    better = add_entry(tmp_path, accuracy=0.9, variant={"size": 64, "tta": True})
    worse = add_entry(tmp_path, accuracy=0.6, variant={"size": 112, "tta": True})
    results = Results(tmp_path)
    assert names_on_board(tmp_path) == [("pets", "net (size=112)"), ("pets", "net (size=64)")]
    assert {row["model"] for row in load_board([tmp_path]).rows()} == {"net"}
    assert (find_entry(results, "pets/net"), find_entry(results, "pets/net (size=112)")) == (better, worse)
    plain = add_entry(tmp_path, accuracy=0.7)
    assert (find_entry(results, "pets/net"), find_entry(results, "pets")) == (plain, better)


def test_a_lone_variant_keeps_the_models_name(tmp_path):
    add_entry(tmp_path, variant={"size": 64})
    assert names_on_board(tmp_path) == [("pets", "net")]


@pytest.mark.parametrize("successor", [{"status": "failed"}, {"trials": 3}])
def test_a_finished_model_serves_while_its_successor_has_none(tmp_path, successor):
    finished, newest = add_entry(tmp_path), add_entry(tmp_path, seeds=0, **successor)
    results, board = Results(tmp_path), load_board([tmp_path])
    assert find_entry(results, "pets") == find_entry(results, "pets/net") == finished
    assert find_entry(results, "pets/net", trained=False) == newest
    assert [row["id"] for row in board.rows()] == [newest.id]
    assert f"The recommended model is net ({finished.id[:6]})" in board.verdicts["pets"]
