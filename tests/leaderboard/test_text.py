"""The verdict, the short table and LaTeX."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from rich.cells import cell_len
from scipy import stats

from benchmark.leaderboard.board import load_board
from benchmark.leaderboard.render.files import render
from benchmark.store.records import Budget
from benchmark.store.results import Results
from tests.support.records import add_entry, guesses, make_test_set


def verdict_of(folder):
    return load_board([folder]).verdicts["pets"]


def test_the_verdict_compares_the_tracks(tmp_path):
    add_entry(tmp_path, "network", 0.6)
    add_entry(tmp_path, "probe", 0.9, track="pretrained", flops=5 * 10**6)
    assert re.fullmatch(
        r"Use probe: 90.0% accuracy \(95% interval 8.+ to 9.+\), 5 ms an image, 8.0 s to train\. It has the "
        r"best held-out accuracy\. On test it leads network by 30.0 points \(\+2.+ to \+3.+\), which is a "
        r"real difference\.",
        verdict_of(tmp_path),
    )
    assert render(load_board([tmp_path]), "table").splitlines()[1].startswith("Use probe")


def test_the_verdict_admits_that_its_choice_trails_on_test(tmp_path):
    add_entry(tmp_path, "chosen", 0.79, held_out=0.95)
    add_entry(tmp_path, "lucky", 0.8)
    assert re.search(r"^Use chosen.*trails lucky by 1.0 points.*may be chance\.$", verdict_of(tmp_path))


def test_a_tie_that_comes_from_disagreeing_seeds_is_explained(tmp_path):
    add_entry(tmp_path, "steady", 1.0)
    add_entry(
        tmp_path, "erratic", predicted=np.vstack([guesses(make_test_set(), a, 1) for a in (0.25, 0.3, 1)])
    )
    explanation = "the seeds of erratic disagree (25.0% to 100.0%). More seeds would settle it: --seeds 6."
    assert explanation in verdict_of(tmp_path)
    add_entry(tmp_path, "runner-up", 0.99, held_out=0.8)
    assert f"steady and erratic share a rank because {explanation}" in render(
        load_board([tmp_path]), "table", 200
    )


def test_the_verdict_says_when_tuning_did_not_help(tmp_path):
    entry = add_entry(tmp_path, trials=20)
    assert "Tuning" not in verdict_of(tmp_path)
    add_entry(tmp_path, trials=20, default_validation=entry.validation)
    assert verdict_of(tmp_path).endswith("Tuning found nothing better than its recipe.")


@pytest.mark.parametrize("model", ["efficientnet-b4-progressive", "timm:" + "very_long_name_" * 6 + "end"])
def test_a_row_takes_one_line_of_eighty_columns(tmp_path, model):
    add_entry(tmp_path, model, 0.9, trials=5, objective="balanced_accuracy")
    lines = render(load_board([tmp_path]), "table").splitlines()
    (row,) = [line for line in lines if line.startswith("   1  ")]
    assert all(part in row for part in (model[:12], model[-12:], "90.0", "1 ms"))
    assert max(map(cell_len, lines)) <= 80
    assert "1 of 5 trials failed" in " ".join(lines)


def test_train_counts_the_features_and_latency_says_how_it_was_timed(tmp_path):
    old = add_entry(tmp_path, "old probe", 0.9, feature_seconds=186, format=1)
    cost = Results(tmp_path).final(old.study, "0").cost
    changes = {"train_seconds": 18, "latency_runtime": "onnxruntime", "latency_threads": 2}
    add_entry(tmp_path, "new probe", 0.8, feature_seconds=17, final={"cost": cost.model_copy(update=changes)})
    board = load_board([tmp_path])
    assert [row["train_seconds"] for row in board.rows()] == [194, 18]
    assert board.rows()[1]["pareto_costs"] == ["train_seconds"]
    assert "latency_ms" not in board.rows()[0]["pareto_costs"]
    assert "PyTorch on 1 thread; ONNX Runtime on 2 threads for new probe" in render(board, "table", 200)


@pytest.fixture
def paper(tmp_path):
    short = Budget(trials=0, epochs=4, seeds=1, recipe_epochs=60, prune=True)
    for dataset in ("pets", "café ą猫", "50% & more", "a_b", "[x]"):
        add_entry(tmp_path, "best", 0.9, dataset=dataset)
        add_entry(tmp_path, "tied", 0.89, dataset=dataset)
        add_entry(tmp_path, "weak_#{}^\\~$", 0.5, dataset=dataset, seeds=1, budget=short)
    return render(load_board([tmp_path]), "latex")


def test_latex_has_intervals_ties_caveats_and_a_test(paper):
    assert re.search(r"best & 1.00 & \\textbf\{90.0 \(8\d.\d--9\d.\d\)\}", paper)
    assert r"tied & 2.00 & \textbf{89.0 (" in paper
    assert re.search(r"& 3.00 & 50.0 \(4\d.\d--5\d.\d\)\$\^\\dagger\$\$\^\\ddagger\$", paper)
    assert "\n$^\\ddagger$ Trained for fewer epochs" in paper
    assert f"Friedman test, p = {stats.chi2.sf(10, 2):.2g}" in paper


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and the booktabs package")
def test_latex_compiles_and_fits_the_page(paper, tmp_path):
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{paper}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout


def test_the_board_of_one_run_names_a_better_model_from_another(tmp_path):
    add_entry(tmp_path, "earlier", 0.9)
    board = load_board([tmp_path], ids=[add_entry(tmp_path, "latest", 0.6).id])
    assert [(row["model"], row["recommended"]) for row in board.rows()] == [("latest", False)]
    assert re.match(r"latest: 60.0% accuracy.*The recommended model is earlier", board.verdicts["pets"])
