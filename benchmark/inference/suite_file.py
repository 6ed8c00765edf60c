"""An entry's tuned settings as a suite that trains them with no search."""

import re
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


def as_suite(results: Results, entry: Entry) -> str:
    if not (entry.study and entry.budget) or entry.best is None:
        raise BenchError(f"{entry.dataset}/{entry.model} has no winning settings: it is {entry.status}.")
    study = results.study(entry.study)
    recipe, options = _winner(results, entry, study)
    dataset = {"plugin": entry.dataset_source, "name": entry.dataset, "options": entry.dataset_options}
    # Renamed, or running it would take the searched entry's place on the leaderboard.
    name = f"{entry.model.removesuffix('-tuned')}-tuned"
    suite = {
        "datasets": [dataset],
        "models": [{"plugin": entry.plugin, "name": name, "options": options, "recipe": recipe}],
        "budget": {"trials": 0, "seeds": entry.budget.seeds or 3},
        "objective": entry.objective,
        "seed": study.seed,
    }
    text = yaml.dump(suite, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    return f"# The settings that won a search. The recipe is whole, so no default can change it.\n{text}"


def _winner(results: Results, entry: Entry, study: Study) -> tuple[dict[str, Any], dict[str, Any]]:
    """The resolved recipe and the plugin's options."""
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
