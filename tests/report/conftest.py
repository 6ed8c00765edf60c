import matplotlib
import pytest

from benchmark.leaderboard.board import load_board
from benchmark.report.page import write_report
from benchmark.store.records import Decision, Screened
from tests.report.pages import LONG, MARKUP
from tests.support.records import add_entry, make_test_set


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A results folder with every kind of entry, its `report.html`, and its `plots` as SVG."""
    root = tmp_path_factory.mktemp("report")
    pets = {"test_set": make_test_set([40, 40, 3], ["cat", "dog", MARKUP])}
    add_entry(
        root, "tuned", 0.8, trials=15, mistakes=True, id="a1", repeat="bench tune pets --trials 15", **pets
    )
    add_entry(root, MARKUP, 0.5, seeds=1, flops=10**8, id="b2", command=MARKUP, **pets)
    unplanned = {"data": None, "budget": None, "study": None}
    add_entry(
        root, "broken", seeds=0, status="failed", error=MARKUP, traceback="mine.py:12", id="c3", **unplanned
    )
    scans = {
        "dataset": "scans",
        "test_set": make_test_set([60, 40], ["healthy", "ill"], twins=[0, 1], folds=3),
        "decision": Decision(positive=["ill"], recall=0.9),
        "objective": "balanced_accuracy",
    }
    screened = [
        Screened(name="slow", outcome="dropped", images=200, score=0.61, reason="It was far behind."),
        Screened(name=LONG, outcome="finalist", images=800, score=0.9),
    ]
    members = [
        add_entry(root, LONG, 0.8, id="d4", flops=1_050_000, screened=screened, **scans),
        add_entry(root, LONG, 0.7, id="e5", variant={"size": 112}, **scans),
    ]
    add_entry(root, "ensemble", 0.95, id="f6", flops=1_100_000, members=members, **scans)
    with matplotlib.rc_context({"text.usetex": True}):
        board = load_board([root])
        assert write_report(board, root / "report.html", plots=root / "plots", plot_format="svg") == []
    return root
