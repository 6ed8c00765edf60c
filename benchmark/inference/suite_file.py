"""Writing an entry's tuned settings as a suite that trains them with no search."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from benchmark.api import Recipe
from benchmark.api.recipe import nested
from benchmark.errors import BenchError
from benchmark.store.records import Entry, Study
from benchmark.store.results import Results


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML would leave `1e3` bare, which a suite reads as a number.
        style = '"' if re.match(r"[-+.\d]", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_suite(results: Results, entries: Sequence[Entry]) -> str:
    """Return a suite for entries of one dataset: a single entry, or the members of an ensemble."""
    models: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if not (entry.study and entry.budget) or entry.best is None:
            raise BenchError(f"{entry.dataset}/{entry.model} has no winning settings: it is {entry.status}.")
        study, seeds = results.study(entry.study), entry.budget.seeds or 3
        recipe, options = _winner(results, entry, study)
        # Under its own name, the model would take the searched entry's place on the leaderboard.
        name = f"{entry.model.removesuffix('-tuned')}-tuned"
        name = f"{entry.id[:6]}-{name}" if name in models else name
        models[name] = {"plugin": entry.plugin, "name": name, "options": options, "recipe": recipe}
    dataset = {"plugin": entry.dataset_source, "name": entry.dataset, "options": entry.dataset_options}
    question = (
        entry.decision.model_dump(include={"positive", "recall", "false_alarms"}) if entry.decision else {}
    )
    question["folds"] = entry.data and entry.data.folds
    suite = {
        "datasets": [dataset],
        "models": list(models.values()),
        "budget": {"trials": 0, "seeds": seeds},
        "objective": entry.objective,
        "seed": study.seed,
        **{key: value for key, value in question.items() if value not in (None, [])},
    }
    text = yaml.dump(suite, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return f"# The settings that won a search. The recipe is whole, so no default can change it.\n{text}"


def _winner(results: Results, entry: Entry, study: Study) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the winner's resolved recipe and its plugin's options."""
    if entry.finals:
        final = results.final(entry.study or "", entry.finals[0])
        return final.recipe, final.options
    changes = nested(entry.best or {})
    if "options" in changes:
        # The plugin's recipe may follow its options, and only a final records the outcome.
        raise BenchError(
            f"{entry.dataset}/{entry.model} searched its plugin's options. "
            "Run its command again with --seeds 1, then export it."
        )
    recipe = Recipe.parse(study.recipe, entry.id).updated(changes, entry.id)
    return recipe.model_dump(mode="json"), study.options
