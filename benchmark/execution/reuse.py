"""Making Tune keep its workers. Each takes seconds to start, where a job may take a fraction of one."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import ray
from ray.tune.execution import class_cache, tune_controller
from ray.tune.utils.object_cache import _ObjectCache


class _KeepEveryWorker(_ObjectCache):  # type: ignore[misc]
    """Tune would keep one idle worker and end the rest."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._max_num_objects: dict[Any, int] = defaultdict(lambda: 10**6)


@contextmanager
def keeping_workers() -> Iterator[None]:
    reuse = tune_controller.TuneController._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: Any, trial: Any) -> bool:
        """Tune would end a worker that is starting whenever another is free, so that it never starts."""
        placed = controller._actor_manager._live_actors_to_ray_actors_resources
        return controller._trial_to_actor.get(trial) in placed or bool(reuse(controller, trial))

    with (
        # Tune's runtime environment would pass over the workers that Ray has started already, and would send
        # the command's cloud credentials to the cluster.
        patch.object(class_cache._ActorClassCache, "get", staticmethod(cache(ray.remote))),
        patch.object(tune_controller, "_ObjectCache", _KeepEveryWorker),
        patch.object(tune_controller.TuneController, "_maybe_reuse_cached_actor", reuse_unless_starting),
    ):
        yield
