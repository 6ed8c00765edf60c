"""Features of a dataset from the plugins' standard backbone, extracted in this process and cached."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import cache
from benchmark.data.dataset import Dataset, Progress
from benchmark.errors import BenchError
from benchmark.folders import replacing
from benchmark.jobs.feature_files import read_features, read_info
from benchmark.planning.candidates import gather_offers
from benchmark.planning.entry_spec import Problem
from benchmark.planning.features import FeaturePlan

CORE_SECONDS = 80
"""The standard backbone is the costliest of the first family whose features take about this long."""


def default_features(dataset: Dataset, progress: Progress) -> list[NDArray[Any]]:
    """Return an images × width array for each group of the backbone's features."""
    from benchmark.jobs.perform import perform
    from benchmark.training.device import choose_device
    from benchmark.training.monitor import Unwatched

    def say(message: str) -> None:
        progress(message, 0, None)

    probes = [offer for offer in gather_offers(Problem(dataset=dataset).task, False, say) if offer.is_probe]
    if not probes:
        raise BenchError("No installed model plugin offers a backbone to take features from.")
    first = probes[0]
    same_weights = [
        each for each in probes if each.model.options == first.model.options and not each.model.recipe.crop
    ]
    affordable = [
        each for each in same_weights if each.candidate.milliseconds * len(dataset) <= 1000 * CORE_SECONDS
    ]
    model = max(affordable or [first], key=lambda offer: offer.candidate.milliseconds).model
    model.fetch_weights(say)
    with cache.in_use():
        plan, device, paths = FeaturePlan(dataset, progress, all_images=True), choose_device(), []
        for job in (jobs := plan.jobs(model, "train")):
            assert job.output
            if not job.output.path.exists():
                result = perform(
                    job, {key: file.path for key, file in job.inputs.items()}, device, Unwatched()
                )
                if result.output is None:
                    raise BenchError(f"The features cannot be extracted: {result.error}")
                with replacing(job.output.path) as partial:
                    partial.write_bytes(result.output)
            paths.append(job.output.path)
            progress("Extracting features", len(paths) * len(dataset) // len(jobs), len(dataset))
        features = read_features([paths], plan.rows)[0]
        return np.split(features, np.cumsum(read_info(paths[0]).widths)[:-1], axis=1)
