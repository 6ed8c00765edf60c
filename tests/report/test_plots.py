"""What the plots and the class tables say."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from benchmark.leaderboard.board import load_board
from benchmark.metrics.targets import Target
from benchmark.report import plots
from benchmark.report.classes import ClassResults
from benchmark.report.details import describe_entry
from benchmark.report.mistakes import confident_mistakes
from benchmark.report.plots import PlotEncoder, canvas, logarithmic, styled
from benchmark.report.ranking_curves import ranking_curves, reliability
from benchmark.report.standings import table_plots
from benchmark.report.summaries import decision_grid
from benchmark.store.records import Decision
from benchmark.store.results import Results
from tests.report.pages import LONG, SHOWN, only_row, texts
from tests.support.records import add_entry, labels_of, make_test_set


def test_every_plot_is_saved_under_a_safe_name(folder):
    names = {path.name for path in (folder / "plots").iterdir()}
    kinds = (
        "accuracy loss learning-rate splits confusion search setting-1-lr roc precision-recall reliability"
    )
    assert {f"pets-tuned-a1-{kind}.svg" for kind in kinds.split()} <= names
    assert {
        "1-pets-scratch-intervals.svg",
        "1-pets-scratch-flops.svg",
        "pets-b-id-x-bad-b2-loss.svg",
    } <= names
    assert set(folder.rglob("*.svg")) == {folder / "plots" / name for name in names}


def test_plots_say_what_the_records_say(folder):
    def words(name):
        return set(texts((folder / "plots" / f"{name}.svg").read_bytes()))

    assert {f"{SHOWN}: 49.4", "first", "significantly worse"} <= words("1-pets-scratch-intervals")
    assert {"Seconds of training (log scale)", "tuned", SHOWN} <= words("1-pets-scratch-train_seconds")
    assert {"95.0", "79.5", "tuned on pets"} <= words("pets-tuned-a1-splits")
    assert {" 1", " 2"} <= words("pets-tuned-a1-learning-rate")
    assert {"complete", "pruned", "winner", "failed"} <= words("pets-tuned-a1-search")
    assert any(text.startswith("lr (importance") for text in words("pets-tuned-a1-setting-1-lr"))
    assert "validation" in words("pets-tuned-a1-accuracy")
    assert "validation" not in words("pets-b-id-x-bad-b2-accuracy")
    for curve in ("roc", "precision-recall", "reliability"):
        assert any(text.startswith("threshold") for text in words(f"scans-ensemble-f6-{curve}"))


def test_no_text_of_a_plot_overlaps_other_text_or_leaves_the_figure(tmp_path, monkeypatch):
    tests = make_test_set([30] * 3, ["_hidden", "a class with a rather long name", "b"])
    fields = {"test_set": tests, "objective": "balanced_accuracy", "dataset": "a dataset with a long name"}
    add_entry(tmp_path, LONG, 0.9, trials=8, **fields)
    add_entry(tmp_path, "net", 0.7, flops=1_010_000, **fields)
    (table,), figures = load_board([tmp_path]).tables, []
    monkeypatch.setattr(plots, "_encoded", lambda figure, kind: figures.append(figure))
    with styled():
        list(table_plots(table, PlotEncoder(subject=table.title)))
        describe_entry(table.rows[0], replace(PlotEncoder(), subject=f"{LONG} on {table.title}"))
        for figure in figures:
            drawn = []
            monkeypatch.setattr(Text, "draw", lambda text, _, drawn=drawn: drawn.append(text))
            FigureCanvasAgg(figure).draw()
            boxes = [(t.get_text(), t.get_window_extent()) for t in drawn if t.get_visible() and t.get_text()]
            assert len(boxes) > 5
            assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == []
            assert [
                text for text, box in boxes if figure.bbox.padded(1).count_contains(box.corners()) < 4
            ] == []
    assert len(figures) == 16


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(-6, 6), st.floats(0, 1) | st.floats(0, 8))
def test_a_logarithmic_axis_has_three_to_five_ticks(power, decades):
    _, axes = canvas("")
    logarithmic(axes, 10**power, 10 ** (power + decades))
    low, high = axes.get_xlim()
    assert 3 <= sum(low <= tick <= high for tick in axes.get_xticks()) <= 5


def test_evenly_spaced_ticks_do_not_crowd_the_end_of_a_logarithmic_axis():
    _, axes = canvas("")
    logarithmic(axes, 10, 20)
    low, high = axes.get_xlim()
    assert np.diff(np.log(axes.get_xticks())).min() > np.log(high / low) / 5


def test_the_curves_match_scikit_learn_and_mark_the_threshold(tmp_path):
    tests = make_test_set([50, 30, 20], ["good", "crack", "hole"], twins=[0, 60])
    decision = Decision(positive=["crack", "hole"], thresholds=[0.3])
    add_entry(tmp_path, test_set=tests, decision=decision, seeds=1)
    outputs = (row := only_row(tmp_path)).outputs()
    chances = np.delete(Target().probabilities(outputs.logits[0].astype(float))[:, 1:].sum(1), [0, 60])
    truth = np.delete(labels_of(tests) > 0, [0, 60])
    (curve,) = ranking_curves(row, outputs)
    assert curve.areas == pytest.approx(
        [roc_auc_score(truth, chances), average_precision_score(truth, chances)]
    )
    alarms, recalls, _ = roc_curve(truth, chances, drop_intermediate=False)
    assert curve.rates[1] == pytest.approx([alarms[recalls >= r - 1e-9].min() for r in curve.rates[0]])
    assert curve.rates[2].mean() == pytest.approx(curve.areas[1])
    said = chances >= 0.3
    assert curve.chosen == pytest.approx([said[truth].mean(), said[~truth].mean(), truth[said].mean()])
    assert curve.chosen[:2] == pytest.approx([row.facts["sensitivity"], 1 - row.facts["specificity"]])
    assert decision_grid(row, outputs).rows[0] == ("Yes", str(said[truth].sum()), str((~said[truth]).sum()))


def test_many_classes_get_one_mean_curve(tmp_path):
    add_entry(tmp_path, test_set=make_test_set([10] * 12), seeds=1)
    (curve,) = ranking_curves(row := only_row(tmp_path), row.outputs())
    assert (curve.name, curve.areas[0]) == ("mean of 12", pytest.approx(row.finals[0].test.auc))
    assert 1 - curve.rates[1].mean() == pytest.approx(curve.areas[0])


def test_reliability_sets_confidence_against_the_share_that_is_right(tmp_path):
    logits = np.log([[0.95, 0.05]] * 3 + [[0.35, 0.65]] * 5).astype(np.float32)
    add_entry(tmp_path, test_set=make_test_set([4, 4]), logits=logits[None])
    found = reliability(row := only_row(tmp_path), row.outputs())
    assert np.array(found) == pytest.approx(np.array([[0.65, 0.95], [0.8, 1], [5, 3]]))


def test_class_results_are_means_over_seeds(tmp_path):
    predicted = np.array([[0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 1, 1]])
    add_entry(tmp_path, test_set=make_test_set([4, 2], ["cat", "dog"]), predicted=predicted)
    classes = ClassResults(only_row(tmp_path))
    assert set(classes.table().rows) == {
        ("cat", "4 (few)", "100.0", "75.0", "83.3", "dog (25.0%)"),
        ("dog", "2 (few)", "75.0", "100.0", "83.3", "–"),
    }
    assert classes.pairs().rows == [("cat", "dog", "1", "25.0")]
    assert classes.matrix(20).shares.tolist() == [[0.75, 0.25], [0, 1]]


@pytest.mark.parametrize(("count", "named"), [(100, 100), (300, 120)])
def test_a_large_confusion_matrix_has_names_values_and_a_scale(tmp_path, count, named):
    add_entry(tmp_path, test_set=make_test_set([3] * count), seeds=1)
    matrix = ClassResults(only_row(tmp_path)).matrix(120)
    with styled():
        words = texts(PlotEncoder()(matrix.figure(), "net").svg)
    assert sum(text.startswith("class ") for text in words) == 2 * named
    assert {"33", "67", "Wrong, % of class"} <= set(words)
    assert ("most confused" in matrix.caption) == (named < count)


def described(folder, entry, indexes):
    pictures = {"index": np.array(indexes), "pixels": np.zeros((len(indexes), 8, 8, 3), np.uint8)}
    Results(folder).write_arrays(entry.study, "0", "mistakes", pictures)
    row = only_row(folder)
    return [(m.name, m.truth, m.answer, m.explained) for m in confident_mistakes(row, row.outputs())]


def test_multi_label_results_follow_each_label_s_threshold(tmp_path):
    tests = make_test_set([2, 2], ["sea", "sun"], multi_label=True)
    chances = np.array([[0.9, 0.1], [0.9, 0.3], [0.6, 0.9], [0.9, 0.9]], np.float32)
    decision = Decision(thresholds=[0.7, 0.2])
    entry = add_entry(
        tmp_path, test_set=tests, logits=np.log(chances / (1 - chances))[None], decision=decision
    )
    assert described(tmp_path, entry, [0, 1, 2]) == [
        ("sea/0.png", "sea, sun", "missed sun (10%)", 1),
        ("sea/1.png", "sea", "wrongly given sun (30%)", 1),
    ]
    with styled():
        section = describe_entry(only_row(tmp_path), PlotEncoder())
    assert (section.matrix, len(section.ranking)) == (None, 3)
    assert section.classes[0].rows == [
        ("sun", "3 (few)", "66.7", "66.7", "66.7", "0.2"),
        ("sea", "3 (few)", "100.0", "100.0", "100.0", "0.7"),
    ]


def test_mistakes_at_a_threshold_are_misses_and_false_alarms(tmp_path):
    logits = np.log([[0.7, 0.3], [0.9, 0.1], [0.85, 0.15], [0.7, 0.3]]).astype(np.float32)
    tests, decision = make_test_set([2, 2], ["good", "bad"]), Decision(positive=["bad"], thresholds=[0.2])
    entry = add_entry(tmp_path, test_set=tests, logits=logits[None], decision=decision)
    assert described(tmp_path, entry, [0, 1, 2, 3]) == [
        ("good/0.png", "good", "a false alarm (probability of yes 30%)", 1),
        ("bad/2.png", "bad", "missed (probability of yes 15%)", 0),
    ]
