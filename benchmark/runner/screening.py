"""Racing the plugins' candidates on one dataset, to find the few that are worth tuning.

Probes are scored by ridge regression on the features of a growing subset of the images, alone and joined.
Whole networks get one short training. `search/race.py` holds the rules for choosing among them.
"""

from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmark.errors import BenchError, describe_with_location
from benchmark.jobs.job import Job, JobResult, RidgeScore, make_job
from benchmark.jobs.work import Screen
from benchmark.planning.candidates import Offer
from benchmark.planning.entry_spec import Problem
from benchmark.runner.interfaces import JobSource
from benchmark.runner.methods import latency_job, method_for
from benchmark.runner.screening_costs import BUILD_SECONDS, ScreeningCosts
from benchmark.search import race
from benchmark.search.race import Combination, Score
from benchmark.store.keys import key_of
from benchmark.store.records import Screened
from benchmark.units import milliseconds, size

Steps = Generator[Iterable[Job]]
"""Yields batches of jobs, and is resumed when all the jobs of a batch have ended."""

EXPLORING_SHARE = 0.35
"""The share of the time that first rounds may take."""
SHORT_SHARE, SHORT_TIME_SHARE, SHORT_SECONDS = 0.22, 0.05, 45
"""A short training takes this share of the epochs, but at most this share of the time, or these seconds."""
RUNNERS_UP_SHARE = 0.12
"""The first round is noisy, so the runners-up get at least this share of the probes' time in the second."""
TRAINING_SHARE = 1 / 3
"""A network is tried only if one full training takes at most this share of the time."""
GOOD_ENOUGH = 0.998
"""Once a candidate scores this much, no costlier one could be told apart from it."""
MOST_FEATURE_BYTES = 2.5e9
"""Every worker holds all the features of a head's training images."""
NO_TIME = "It would not fit in the time."


class ScreeningRun(JobSource):
    """Once `is_done`, `ranking` and `trainings` say what won, and `notes` what became of each candidate."""

    def __init__(self, offers: Sequence[Offer], costs: ScreeningCosts) -> None:
        self.offers, self.costs, self.context = {offer.name: offer for offer in offers}, costs, costs.context
        self.features = self.context.features(costs.problem)
        self.notes = {name: Screened(name=name, outcome="not tried") for name in self.offers}
        self.probes: dict[Combination, RidgeScore] = {}
        """The scores of the latest round."""
        self.trainings: dict[str, float] = {}
        """The objective on validation after each short training."""
        self.ranking: list[Combination] = []
        self.is_done = False
        self._latency: dict[str, float] = {}
        self._pending: dict[str, Job] = {}
        self._results: dict[str, JobResult] = {}
        self._exploring: dict[Offer, list[Job]] = {}
        """The jobs of the candidates that are being tried for the first time, on a guess of their speed."""
        self._abandoned: set[str] = set()
        self._steps = self._race()

    @property
    def problem(self) -> Problem:
        return self.costs.problem

    @property
    def label(self) -> str:
        return f"{self.problem.name}/screening"

    def prepare(self) -> None:
        self.features.pixels(next(iter(self.offers.values())).model)

    def jobs(self, busy: Container[str]) -> Iterator[Job]:
        while not self.is_done:
            self._pending = {
                key: job
                for key, job in self._pending.items()
                if not (job.output and job.output.path.exists())
            }
            if self._pending:
                yield from [job for job in self._pending.values() if job.key not in busy]
                return
            batch = next(self._steps, None)
            self._pending, self.is_done = {job.key: job for job in batch or ()}, batch is None

    def finish(self, job: Job, result: JobResult) -> None:
        self._pending.pop(job.key, None)
        self.costs.observe(result)
        self._results[job.key] = replace(result, output=None)
        if self._exploring and self.costs.is_overdue():
            self._stop_exploring()

    def has_abandoned(self, job: Job) -> bool:
        return job.key in self._abandoned

    def probe_budget(self) -> float:
        """Return the seconds that features may still take."""
        best_probe = max((score.value for score in self.probes.values()), default=None)
        return self.costs.available() * race.share_for_probes(
            best_probe, max(self.trainings.values(), default=None)
        )

    def finishing_costs(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self.costs.all_features(self.offers[name]) for name in names}

    def leading_value(self) -> float:
        return max([*self.trainings.values(), *(score.value for score in self.probes.values())], default=0)

    def only_networks_fit(self) -> bool:
        """Whether the user's limit is too short for any probe. A network's training can be shortened."""
        if self.costs.deadline.is_default or not self.trainings:
            return False
        return all(
            cost > self.costs.available() for cost in self.finishing_costs(self._tried_probes()).values()
        )

    def _race(self) -> Steps:
        self.prepare()
        first_images, more_images = race.subset_sizes(len(self._rows(None)))
        allowance = EXPLORING_SHARE * self.costs.available()
        for is_opening in (True, False, False):
            wave: list[Offer] = []
            for offer in self._next_offers(is_opening):
                if not any(other.family == offer.family for other in wave) or not is_opening:
                    allowance -= yield from self._admit(offer, wave, first_images, allowance)
            if not (wave or self.probes or self.trainings):  # Nothing fits, so the cheapest will have to do.
                for offer in sorted(self._next_offers(True), key=self._least_cost):
                    if not wave and self._fetch(offer):
                        wave.append(offer)
            tried = [name for name in self.offers if (name,) in self.probes]
            yield from self._round(wave, tried, first_images, is_first=True)
            if self.costs.is_overdue():
                allowance = 0
        if self.probes and more_images > first_images and not self.only_networks_fit():
            costs, budget = self.finishing_costs(self._tried_probes()), self.probe_budget()
            round_costs = {name: self.costs.first_features(self.offers[name], more_images) for name in costs}
            spare = max(budget - race.cost_of(self.ranking[0], costs), RUNNERS_UP_SHARE * budget)
            kept = race.survivors(self.ranking, round_costs, spare)
            yield from self._round([self.offers[name] for name in kept], [], more_images, is_first=False)

    def _next_offers(self, is_opening: bool) -> list[Offer]:
        """Return the untried candidates: of families not yet tried, or of those that are in contention."""
        untried = [offer for name, offer in self.offers.items() if self.notes[name].outcome == "not tried"]
        standing: dict[str, float] = {}
        for name, value in [
            *self.trainings.items(),
            *((each[0], s.value) for each, s in self.probes.items() if len(each) == 1),
        ]:
            standing[self.offers[name].family] = max(value, standing.get(self.offers[name].family, 0))
        if is_opening:
            return [offer for offer in untried if offer.family not in standing]
        leader = max(standing.values(), default=0)
        joined = {self.offers[name].family for name in (self.ranking[0] if self.ranking else ())}
        probes_lag = bool(self.probes) and not race.is_within_reach(
            max(s.value for s in self.probes.values()), leader
        )
        chosen = []
        for offer in untried:
            is_helping = offer.family in joined and not probes_lag
            if leader >= GOOD_ENOUGH:
                self._note(offer, reason="A cheaper candidate already makes next to no mistakes.")
            elif (
                offer.family not in standing
                or is_helping
                or race.is_within_reach(standing[offer.family], leader)
            ):
                chosen.append(offer)
            else:
                self._note(offer, reason=f"Its family, {offer.family}, was too far behind.")
        # Each family's next candidate comes before any family's one after that, and the leaders come first.
        turn = {
            offer: sum(other.family == offer.family for other in chosen[:at])
            for at, offer in enumerate(chosen)
        }
        return sorted(chosen, key=lambda offer: (turn[offer], -standing.get(offer.family, leader)))

    def _admit(
        self, offer: Offer, wave: list[Offer], images: int, allowance: float
    ) -> Generator[Iterable[Job], None, float]:
        """Add a candidate to the wave if it fits the time and the bounds, and return what it costs."""
        try:
            cost = (
                self.costs.first_features(offer, images)
                if offer.is_probe
                else self.costs.training(offer, self._short_epochs(offer))
            )
            fits = self._least_cost(offer) <= (
                self.probe_budget() if offer.is_probe else self.costs.available() * TRAINING_SHARE
            )
        except BenchError as error:
            self._unavailable(offer, error)
            return 0
        cost += BUILD_SECONDS * bool(cost)
        if not fits or cost > allowance:
            self._note(offer, reason=NO_TIME)
        elif self._fetch(offer) and (yield from self._is_within_bounds(offer)):
            wave.append(offer)
            return cost
        return 0

    def _least_cost(self, offer: Offer) -> float:
        return self.costs.all_features(offer) if offer.is_probe else self.costs.training(offer)

    def _fetch(self, offer: Offer) -> bool:
        try:
            with self.context.deadline.paused():
                offer.model.fetch_weights(self.context.observer.say)
        except Exception as error:
            self._unavailable(offer, error)
        return self.notes[offer.name].outcome != "unavailable"

    def _is_within_bounds(self, offer: Offer) -> Generator[Iterable[Job], None, bool]:
        bounds, reason = self.problem.bounds, ""
        if bounds and bounds.size_bytes and self._size_of([offer.name]) > 1.3 * bounds.size_bytes:
            reason = f"Its weights take {size(self._size_of([offer.name]))}."
        elif (
            bounds
            and bounds.latency_ms
            and offer.is_probe
            and 1000 * self.costs.seconds_per_image(offer) > 2 * bounds.latency_ms
        ):
            reason = "It is far slower than the bound."
        elif bounds and bounds.latency_ms:
            yield [job := latency_job(offer.model, self.context)]
            if latency := self._results[job.key].latency:
                self.context.latencies[job.key], self._latency[offer.name] = latency, latency.milliseconds
                reason = f"It takes {milliseconds(latency.milliseconds)}." * (
                    latency.milliseconds > bounds.latency_ms
                )
        if reason:
            self._note(offer, outcome="dropped", reason=reason)
        return not reason

    def _round(self, wave: Sequence[Offer], earlier: Sequence[str], images: int, is_first: bool) -> Steps:
        """Score the candidates of `wave`. Its probes are also joined with the `earlier` ones."""
        jobs = {
            offer: self.features.jobs(offer.model, "train", self._covering(images))
            if offer.is_probe
            else [self._short_training(offer)]
            for offer in wave
        }
        self._exploring, self._abandoned = jobs if is_first else {}, set()
        yield (
            replace(job, title=offer.name)
            for offer in sorted(jobs, key=lambda each: each.is_probe)
            for job in jobs[offer]
        )
        self._exploring = {}
        for offer, own in jobs.items():
            results = [self._results[job.key] for job in own if job.key in self._results]
            if error := next((result.error for result in results if result.error), None):
                self._note(offer, outcome="unavailable", reason=error)
            elif not self._are_done(own):
                self._note(offer, reason=NO_TIME)
            elif offer.is_probe:
                self.costs.timed[offer] = (self.features.seconds_per_image(offer.model) or (0, 0))[0]
                earlier = [*earlier, offer.name]
            else:
                self._note_training(offer, results[0])
        if any(offer.name in earlier for offer in wave):
            yield from self._score_probes(earlier, images)

    def _stop_exploring(self) -> None:
        """Give up the unfinished candidates, once any has a score.

        Until a network has one, the networks go on, because the time may be too short for any probe.
        """
        done = [offer for offer, jobs in self._exploring.items() if self._are_done(jobs)]
        if not (done or self.probes or self.trainings):
            return
        has_network = self.trainings or not all(offer.is_probe for offer in done)
        for offer, jobs in self._exploring.items():
            if offer.is_probe or has_network:
                self._abandoned.update(job.key for job in jobs if self._pending.pop(job.key, None))

    def _are_done(self, jobs: Iterable[Job]) -> bool:
        return all(
            job.output.path.exists() if job.output else self._results.get(job.key, JobResult()).training
            for job in jobs
        )

    def _score_probes(self, names: Sequence[str], images: int) -> Steps:
        problem, indices = self.problem, self._rows(images)
        costs = self.finishing_costs(names)
        combinations = [
            each for each in race.affordable_combinations(costs, self.probe_budget()) if self._may_join(each)
        ]
        work = Screen(
            backbones=tuple(
                self.features.files(self.offers[name].model, ["train"], self._covering(images))[0]
                for name in names
            ),
            combinations=tuple(tuple(map(names.index, each)) for each in combinations),
            rows=problem.labelled(indices),
            groups=problem.dataset.groups[indices],
            target=problem.search_target,
            objective=problem.objective,
        )
        yield [job := make_job(key_of("screen", id(self), combinations, images), work, "scoring")]
        result = self._results[job.key]
        self.probes = {tuple(names[at] for at in score.combination): score for score in result.ridge_scores}
        for name in names:
            if result.error:
                self._note(self.offers[name], outcome="unavailable", reason=result.error)
            else:
                seconds = self.costs.timed[self.offers[name]] * images
                self._note(
                    self.offers[name],
                    outcome="dropped",
                    reason="",
                    images=images,
                    seconds=seconds,
                    score=self.probes[name,].value,
                )
        scores = {each: Score(score.value, score.loss) for each, score in self.probes.items()}
        self.ranking = race.by_gain_for_cost(scores, costs, self.probe_budget())

    def _may_join(self, names: Combination) -> bool:
        """Backbones can be joined if they read the same pixels, and together keep to the bounds."""
        models, bounds = [self.offers[name].model for name in names], self.problem.bounds
        infos = [self.features.info(self.features.jobs(model, "train")[0]) for model in models]
        limits = [
            (
                4 * len(self.features.rows) * sum(sum(info.widths) for info in infos if info),
                MOST_FEATURE_BYTES,
            ),
            (sum(self._latency.get(name, 0) for name in names), bounds and bounds.latency_ms),
            (self._size_of(names), bounds and bounds.size_bytes),
        ]
        is_alike = len({(model.stored_size, model.recipe.crop) for model in models}) == 1
        return len(names) == 1 or (is_alike and all(value <= limit for value, limit in limits if limit))

    def _size_of(self, names: Iterable[str]) -> int:
        return sum(file.path.stat().st_size for name in names if (file := self.offers[name].model.weights))

    def _short_epochs(self, offer: Offer) -> float:
        seconds = min(SHORT_SECONDS, max(4, SHORT_TIME_SHARE * self.costs.available()))
        share = min(SHORT_SHARE, seconds / self.costs.training(offer))
        return float(f"{offer.model.recipe.epochs * share:.2g}")

    def _short_training(self, offer: Offer) -> Job:
        recipe = offer.model.recipe.model_copy(update={"epochs": self._short_epochs(offer)})
        model = replace(offer.model, recipe=recipe)
        method = method_for(self.problem, model, self.context)
        work, _ = method.work(model, **method.fit_fields())
        return make_job(key_of("short", id(self), offer.name), work, offer.name)

    def _note_training(self, offer: Offer, result: JobResult) -> None:
        assert result.training
        training, images = result.training, len(self.problem.dataset.train)
        self.trainings[offer.name] = getattr(training.validation, self.problem.objective) or 0
        cores = 1 if self.context.allocation.gpus else result.processor_seconds / result.seconds
        seconds = training.seconds * cores
        self.costs.timed[offer] = seconds / (training.epochs * images)
        self._note(
            offer,
            outcome="dropped",
            reason="",
            images=images,
            seconds=seconds,
            score=self.trainings[offer.name],
        )

    def _tried_probes(self) -> list[str]:
        return [each[0] for each in self.probes if len(each) == 1]

    def _rows(self, images: int | None) -> np.ndarray:
        """Return the first images that may be trained on. A fold's test images are not among them."""
        return np.setdiff1d(self.features.rows, self.problem.dataset.test.indices)[:images]

    def _covering(self, images: int) -> int:
        """Return how many of the feature plan's rows hold those first images."""
        return int(np.searchsorted(self.features.rows, self._rows(images)[-1])) + 1

    def _unavailable(self, offer: Offer, error: Exception) -> None:
        cause = describe_with_location(error)
        self.context.observer.say(f"{offer.name} is left out: {cause}")
        self._note(offer, outcome="unavailable", reason=cause)

    def _note(self, offer: Offer, **changes: Any) -> None:
        self.notes[offer.name] = self.notes[offer.name].model_copy(update=changes)
