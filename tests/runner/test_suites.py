"""Reading suites and planning them, with no workers."""

import re
from pathlib import Path

import pytest
import yaml

from benchmark.errors import BenchError
from benchmark.observer import Observer
from benchmark.planning.planner import Planner
from benchmark.planning.request import make_request
from benchmark.suite import bundled_suites, find_suite, read_suite, seconds
from tests.support.command import BLOBS

DOCS = Path(__file__).parents[2] / "docs"
HEAD = f"datasets: ['{BLOBS}']\n"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))

    def planned(text, gpu=False, **options):
        path = tmp_path / "suite.yaml"
        path.write_bytes(text if isinstance(text, bytes) else (HEAD + text).encode())
        planner = Planner(make_request("run", path, options), gpu, Observer())
        return [planner.entry(problem, model) for problem in planner.problems() for model in planner.models]

    return planned


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: [speednet]", "unknown key 'model'. Did you mean 'models'?"),
        (
            "models: [speednt]",
            "models: speednt: No model called 'speednt' is installed. Did you mean 'speednet'?",
        ),
        ("models: [speednet, speednet]", "listed twice"),
        ("models: [{plugin: speednet, options: {width: 3}}]", "Did you mean 'widths'?"),
        (
            "models: [{plugin: speednet, recipe: {dropuot: 0}}]",
            "speednet: recipe: unknown key 'dropuot'. Did you",
        ),
        ("models: speednet\nrecipe: {lr: -1}", "recipe: lr: Input should be greater than 0"),
        ("models: speednet\nrecipe: {lr: yes}", "'lr' must be a number"),
        ("models: speednet\nrecipe: {optimiser: adma}", "Did you mean 'adam'?"),
        ("models: speednet\nrecipe: {albumentations: [Blurr]}", "Did you mean 'Blur'?"),
        ("models: speednet\nsearch: {lr: [1e-4, 1e-2]}", "could be a range or two choices"),
        (
            "models: speednet\nsearch: {dropout: {low: 0, high: 2}}",
            "search: dropout: Input should be less than 1",
        ),
        ("models: speednet\nsearch: {optimiser.momentun: {low: 0, high: 0.9}}", "Did you mean 'momentum'?"),
        ("budget: {trials: 1.5}", "budget.trials"),
        ("budget: {trials: 1}\nbudget: {seeds: 1}", "line 3: 'budget' is given twice"),
        ("budget:\n\ttrials: 1", "Replace its tabs with spaces"),
        ("budget:\xa0\n  trials: 1", "Replace its non-breaking spaces"),
        ("recipe: " + "[" * 100, "nested more than"),
        ("recipe: &a [*a]", "more than 100,000 values"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than 100,000",
        ),
    ],
)
def test_a_wrong_suite_is_refused_with_its_file_and_key(plan, text, message):
    with pytest.raises(BenchError) as refusal:
        plan(text)
    assert "suite.yaml" in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_are_read_as_typed(plan, encoding):
    text = (
        HEAD
        + "\nmodels:\n- {plugin: speednet, name: 007}\n- {plugin: speednet, name: 2024}\nrecipe: {lr: 1e-3}\n"
    )
    entries = plan(text.replace("\n", "\r\n").encode(encoding))
    assert [(spec.name, spec.default.recipe.lr) for spec, _ in entries] == [
        ("007", 1e-3),
        ("2024", 1e-3),
    ]


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90), ("1h30m", 5400), ("1.5 Hours", 5400), ("30 min", 1800)]
)
def test_lengths_of_time(text, expected):
    assert seconds(text) == expected


def test_the_narrowest_budget_wins(plan):
    text = "models: [{plugin: speednet, budget: {seeds: 5}}]\nbudget: {trials: 9, seeds: 2, cpu: {trials: 4}}"
    budgets = [plan(text, **options)[0][1] for options in ({}, {"gpu": True}, {"seeds": 1})]
    assert [(budget.trials, budget.seeds) for budget in budgets] == [(4, 5), (9, 5), (4, 1)]


def test_a_key_follows_what_shapes_a_result_and_nothing_else(plan):
    def key(text="", **options):
        return plan(f"models: speednet\n{text}", **options)[0][0].key

    assert key() == key(trials=99, seeds=9, time="1h") == key(gpu=True)
    others = [
        key(epochs=2),
        key(seed=1),
        key(prune=False),
        key(objective="macro_f1"),
        key("search: {lr: null}"),
    ]
    assert len({key(), key("recipe: {clip: 1}"), *others}) == 7


def test_a_range_is_of_integers_only_for_an_integer_setting(plan):
    space = plan("models: speednet\nsearch: {augment: {low: 0, high: 1}, batch_size: {low: 8, high: 64}}")[0][
        0
    ].space
    assert (type(space["augment"].high), type(space["batch_size"].high)) == (float, int)


def test_bundled_suites_are_valid_and_found_by_name_or_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert {"quickstart", "cifar100", "reptiles", "flowers102", "cifar100-superclasses"} <= set(
        bundled_suites()
    )
    for name, path in bundled_suites().items():
        assert find_suite(name) == find_suite(f"suites/{name}.yaml") == path
        assert read_suite(path).models


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(.*?)```", (DOCS / "suites.md").read_text(), re.S))
def test_the_manuals_suites_can_be_planned(plan, text):
    assert len(plan(text.encode())) == len(yaml.safe_load(text)["models"])
