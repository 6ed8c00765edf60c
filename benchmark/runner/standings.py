"""Describing the work under way for whoever is watching."""

from collections.abc import Sequence

from benchmark.jobs.job import Job, JobResult
from benchmark.observer import Standing
from benchmark.runner.entry_run import EntryRun
from benchmark.runner.interfaces import JobSource
from benchmark.store.records import Budget
from benchmark.units import duration, metric_name

NO_BUDGET = Budget(trials=0, epochs=0, seeds=0, recipe_epochs=0, prune=False)


def standing_of(source: JobSource, running: Sequence[tuple[Job, float]]) -> Standing:
    """`running` holds the source's jobs that are under way, each with the share of it that is done."""
    doing = ", ".join(f"{job.title.partition(' (')[0]} {done:.0%}" for job, done in running)
    if not isinstance(source, EntryRun):
        return Standing(
            source.label,
            "unfinished",
            NO_BUDGET,
            NO_BUDGET,
            0,
            0,
            None,
            doing,
            None,
            source.problem.objective,
        )
    records, budget, best = source.records, source.budget, source.best_trial()
    tried = sum(bool(trial.trainings or trial.error) for trial in records.search.trials.values())
    return Standing(
        label=source.label,
        status=source.status,
        wanted=source.wanted,
        budget=budget,
        trials=min(tried, budget.trials),
        finals=len(source.finals()),
        best=records.halving.objective_value(best.trainings[-1])[0] if best else None,
        doing=doing,
        seconds=source.load(budget).total if source.method.speed else None,
        objective=source.spec.problem.objective,
    )


def result_in_words(source: JobSource, result: JobResult) -> str:
    if result.error:
        return f"failed: {result.error}"
    training, parts = result.training, []
    if training and training.validation:
        objective = source.problem.objective
        parts.append(
            f"validation {metric_name(objective)} {getattr(training.validation, objective) or 0:.1%}"
        )
    if training and training.micro_batch:
        parts.append(f"in micro-batches of {training.micro_batch} for lack of memory")
    return ", ".join([*parts, duration(result.seconds)])
