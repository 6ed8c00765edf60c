"""What bench does when no model is named: screen the candidates, tune the finalists, and combine them."""

from collections.abc import Sequence
from typing import Any

from benchmark.errors import BenchError
from benchmark.metrics.losses import BALANCED_OBJECTIVES
from benchmark.planning.candidates import Offer, gather_offers
from benchmark.planning.planner import AUTO, Failure, Planner
from benchmark.runner.ensemble import ensemble_row
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.interfaces import JobSource, Run
from benchmark.runner.model_run import ModelRun, Repeat
from benchmark.runner.screening import ScreeningRun
from benchmark.runner.screening_costs import ScreeningCosts
from benchmark.search import race
from benchmark.search.race import Combination
from benchmark.store.keys import key_of
from benchmark.store.records import Entry, Screened, Screening
from benchmark.suite import ModelItem
from benchmark.text import plural
from benchmark.units import metric_name, percent

Finalist = tuple[Combination, ModelItem, float]
"""The candidates that a finalist is made of, the model as a suite would list it, and its score so far."""

HEAD_TRIALS = 8
"""A head starts from its ridge solution, so a few trials are enough unless the user asks for more."""
SMALL_VALIDATION, FOLDS = 1000, 5
"""With fewer validation images than this, heads are scored on out-of-fold predictions."""
VIEWS = 96
"""The number of augmented views that a finalist's head gets. Time is better spent on other backbones."""
SPARE_FOR_ALTERNATIVE = 20
"""A backbone of the winning join also gets a row of its own for each so many seconds that are to spare."""


class AutoRun(Run):
    """Within a cross-validation there is one finalist, which is `entry`, and only one run has `deploy`."""

    def __init__(self, planner: Planner, costs: ScreeningCosts, repeat: Repeat, deploy: bool = True) -> None:
        self.planner, self.costs, self.repeat, self.deploy = planner, costs, repeat, deploy
        self.problem, self.context = costs.problem, costs.context
        request, say = planner.request, self.context.observer.say
        is_balanced = self.problem.objective in BALANCED_OBJECTIVES and not self.problem.dataset.multi_label
        changes = [({"balanced_loss": is_balanced}, "the objective"), *planner.user_changes]
        self.offers = gather_offers(
            self.problem.task,
            planner.gpu,
            say,
            request.suite.candidates,
            changes,
            request.folder,
        )
        if not self.offers:
            raise BenchError(
                "No model plugin offers a candidate for this dataset. Name a model with --model."
            )
        self.key = self._key()
        self.screening: ScreeningRun | None = None
        self.finalists: list[ModelRun] = []
        results = self.context.results
        path = results.screening_path(self.key)
        stored = next(iter(results.readable(Screening, [path] if path.exists() else [])), None)
        # What could not be downloaded last time may be there now.
        if stored and all(each.outcome != "unavailable" for each in stored.candidates):
            self._start([ModelItem.model_validate(item) for item in stored.finalists])
        else:
            self.screening = ScreeningRun(self.offers, costs)

    @property
    def entry(self) -> EntryRun | None:
        return self.finalists[0].entry if self.finalists else None

    def sources(self) -> Sequence[JobSource]:
        if self.screening and not self.screening.is_done:
            return [self.screening]
        if screening := self.screening:
            self.screening = None
            self._conclude(screening)
        return [source for finalist in self.finalists for source in finalist.sources()]

    def rows(self) -> list[Entry]:
        rows = [row for finalist in self.finalists for row in finalist.rows()]
        if any(finalist.entry.is_active for finalist in self.finalists) and self.context.deadline.left() > 0:
            return rows
        ensemble = ensemble_row(self.problem, rows, self.context.results)
        return [*rows, ensemble] if ensemble else rows

    def _key(self) -> str:
        problem, dataset = self.problem, self.problem.dataset
        offers = [
            (each.name, each.model.options, each.model.recipe.model_dump(mode="json"), each.source)
            for each in self.offers
        ]
        question = [
            problem.objective,
            problem.search_target.positive,
            problem.bounds and problem.bounds.model_dump(),
        ]
        time = [self.costs.deadline.limit, self.costs.share]
        return key_of(
            dataset.train.fingerprint, dataset.validation.fingerprint, offers, question, time, problem.is_fold
        )

    def _conclude(self, screening: ScreeningRun) -> None:
        """Choose the finalists, record the screening, and start them."""
        chosen = self._choose(screening)[: 1 if self.problem.is_fold else None]
        notes = dict(screening.notes)
        for names, item, value in chosen:
            images = notes[names[0]].images
            for name in names:
                reason = f"It is part of {item.label}." if notes[name].outcome != "finalist" else ""
                notes[name] = notes[name].model_copy(update={"outcome": "finalist", "reason": reason})
            seconds = sum(notes[name].seconds for name in names)
            notes[item.label] = Screened(
                name=item.label, outcome="finalist", images=images, score=value, seconds=seconds
            )
        record = Screening(
            objective=self.problem.objective,
            candidates=list(notes.values()),
            finalists=[item.model_dump(mode="json", exclude_defaults=True) for _, item, _ in chosen],
        )
        self.context.results.write(self.context.results.screening_path(self.key), record)
        if not chosen:
            causes = " ".join(
                dict.fromkeys(f"{note.name}: {note.reason}" for note in notes.values() if note.reason)
            )
            dataset = self.problem.dataset
            self.planner.fail(
                Failure(
                    self.problem.name,
                    dataset.source,
                    self.problem.options,
                    AUTO,
                    AUTO,
                    f"No candidate is left. {causes}",
                )
            )
        elif self.deploy:
            scores = ", ".join(f"{item.label} ({percent(value)}%)" for _, item, value in chosen)
            tried = plural(sum(note.score is not None for note in screening.notes.values()), "candidate")
            objective = metric_name(self.problem.objective)
            self.context.observer.say(
                f"{self.problem.name}: of {tried}, these lead on held-out {objective}: {scores}."
            )
        self._start([item for _, item, _ in chosen])

    def _choose(self, screening: ScreeningRun) -> list[Finalist]:
        """Return the finalists, the best first."""
        leader = screening.leading_value()
        chosen = self._networks(screening)
        if not screening.ranking:
            return chosen
        best = screening.ranking[0]
        value = screening.probes[best].value
        spare = screening.probe_budget() - race.cost_of(best, screening.finishing_costs(best))
        probes = []
        if race.is_within_reach(value, leader):
            alone = [(name,) for name in best if len(best) > 1 and not self.problem.is_fold]
            affordable = int(max(0, spare + 0.1 * self.costs.available()) // SPARE_FOR_ALTERNATIVE)
            probes = [
                best,
                *sorted(alone, key=lambda each: screening.probes[each].loss)[: min(2, affordable)],
            ]
        elif not chosen or (spare >= 0 and not race.is_hopeless(value, leader)):
            probes = [best]
        chosen += [(each, self._probe(screening, each), screening.probes[each].value) for each in probes]
        return sorted(chosen, key=lambda each: -each[2])

    def _networks(self, screening: ScreeningRun) -> list[Finalist]:
        """Return the networks that are within reach. From scratch, spare time buys more epochs first."""
        ranked = sorted(screening.trainings.items(), key=lambda pair: -pair[1])
        leader = ranked[0][1] if screening.only_networks_fit() else screening.leading_value()
        offers = {
            screening.offers[name]: value for name, value in ranked[:2] if race.is_within_reach(value, leader)
        }
        seconds = self.costs.available() - screening.probe_budget()
        length = race.length_factor(sum(map(self.costs.training, offers)), seconds)
        found: list[Finalist] = []
        for offer, value in offers.items():
            is_fixed = (
                offer.model.weights
                or self.problem.is_fold
                or any("epochs" in c for c, _ in self.planner.user_changes)
            )
            epochs = offer.model.recipe.epochs * (1 if is_fixed else length)
            found.append(((offer.name,), offer.item(epochs=epochs), value))
        return found

    def _probe(self, screening: ScreeningRun, names: Combination) -> ModelItem:
        """Return a head on the joined features of `names`, which starts from their ridge regression."""
        first, *others = (screening.offers[name] for name in names)
        score, dataset = screening.probes[names], self.problem.dataset
        probe: dict[str, Any] = {
            "views": round(min(0.1, VIEWS / len(dataset.train)), 4),
            "join": [_as_joined(offer) for offer in others],
            "weights": score.weights,
            "ridge": score.penalty,
            "folds": FOLDS if len(dataset.validation) < SMALL_VALIDATION else None,
        }
        return first.item("+".join(names), probe=probe)

    def _start(self, items: Sequence[ModelItem]) -> None:
        is_tuned_by_user = "trials" in self.planner.request.given_limits(self.planner.gpu)
        for item in items:
            if planned := self.planner.entry(self.problem, item, self.key):
                spec, budget = planned
                if spec.default.recipe.probe and not is_tuned_by_user:
                    budget = budget.model_copy(update={"trials": HEAD_TRIALS})
                self.finalists.append(
                    ModelRun(EntryRun.within(spec, budget, self.context, self.deploy), self.repeat)
                )


def _as_joined(offer: Offer) -> dict[str, Any]:
    item = offer.item()
    return {"plugin": item.plugin, "options": item.options, "recipe": item.recipe}
