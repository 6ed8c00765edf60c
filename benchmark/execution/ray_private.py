"""Every use of Ray's private parts, each with its reason. The rest of bench keeps to Ray's public API."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

from benchmark.errors import BenchError

NODE = "ray._private.node:Node"
CONTROLLER = "ray.tune.execution.tune_controller"
HEAD_PROCESSES = {"start_gcs_server", "start_monitor", "start_ray_client_server", "start_api_server"}
"""What Ray starts on a head node. Of these, only the API server contacts other hosts."""
CHANGED = (ImportError, AttributeError)


@contextmanager
def staying_on_this_machine() -> Iterator[None]:
    """Keep a Ray that starts meanwhile off the network, or refuse if this version of Ray works differently.

    Ray's API server asks cloud metadata addresses where it is running, and no setting turns that off.
    Ray also reads the settings for loopback and for its token only once, which may be before bench sets them.
    """
    with ExitStack() as stack:
        try:
            names = resolve_name(NODE).start_head_processes.__code__.co_names
            started = {name for name in names if name.startswith("start_")}
            if "start_api_server" not in started or started - HEAD_PROCESSES:
                raise AttributeError(f"its head node runs {', '.join(sorted(started))}")
            stack.enter_context(_replaced(NODE, "start_api_server", _do_nothing))
            stack.enter_context(_replaced("ray._private.ray_constants", "ENABLE_RAY_CLUSTER", False))
            resolve_name("ray._raylet:Config").initialize("")
        except CHANGED as error:
            raise BenchError(
                f"bench cannot keep Ray {version('ray')} from contacting cloud metadata addresses ({error}), "
                "so it was not started. Install a version of Ray that bench's requirements allow."
            ) from None
        yield


@contextmanager
def starting_fast() -> Iterator[None]:
    """For speed only: shorten the start of a private Ray."""
    with _where_possible(_no_autoscaler, _no_log_forwarder, _import_tune_while_waiting):
        yield


@contextmanager
def tuning_fast() -> Iterator[None]:
    """For speed only: spare Tune the seconds that it would spend on starting actors and on imports."""
    with _where_possible(_no_runtime_environment, _keep_idle_actors, _keep_starting_actors, _no_usage_tags):
        yield


def _no_autoscaler() -> Any:
    """One machine cannot grow, and the autoscaler is one more Python process."""
    return _replaced(NODE, "start_monitor", _do_nothing)


def _no_log_forwarder() -> Any:
    """The workers' output is not shown, and the forwarder is one more Python process."""
    return _replaced(NODE, "start_log_monitor", _do_nothing)


def _import_tune_while_waiting() -> Any:
    """Ray sleeps for a second while its processes come up, which is what Tune takes to import."""
    start = resolve_name(NODE).start_ray_processes

    def start_and_import(*arguments: Any, **more: Any) -> None:
        start(*arguments, **more)
        import ray.tune  # noqa: F401

    return _replaced(NODE, "start_ray_processes", start_and_import)


def _no_runtime_environment() -> Any:
    """Tune gives its actors a runtime environment, so they cannot use processes that Ray has ready."""
    import ray

    return _replaced(f"{CONTROLLER}:_ActorClassCache", "get", staticmethod(cache(ray.remote)))


def _no_usage_tags() -> Any:
    """Tune imports MLflow and other trackers to name the callbacks in usage statistics, which are off."""
    return _replaced("ray.air._internal.usage", "tag_callbacks", _do_nothing)


def _keep_idle_actors() -> Any:
    """Tune ends all idle actors but one."""
    original = resolve_name(f"{CONTROLLER}:_ObjectCache")

    def unlimited(*arguments: Any, **more: Any) -> Any:
        actors = original(*arguments, **more)
        if hasattr(actors, "_max_num_objects"):
            actors._max_num_objects = defaultdict(lambda: 10**6)
        return actors

    return _replaced(CONTROLLER, "_ObjectCache", unlimited)


def _keep_starting_actors() -> Any:
    """Tune ends an actor that is starting whenever another is free, so short trials never run in parallel."""
    reuse = resolve_name(f"{CONTROLLER}:TuneController")._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: Any, trial: Any, *arguments: Any, **more: Any) -> bool:
        with suppress(AttributeError):
            placed = controller._actor_manager._live_actors_to_ray_actors_resources
            if controller._trial_to_actor.get(trial) in placed:
                return True
        return bool(reuse(controller, trial, *arguments, **more))

    return _replaced(f"{CONTROLLER}:TuneController", "_maybe_reuse_cached_actor", reuse_unless_starting)


@contextmanager
def _where_possible(*changes: Callable[[], Any]) -> Iterator[None]:
    """Make each change, and skip those for which this version of Ray lacks the part."""
    with ExitStack() as stack:
        for change in changes:
            with suppress(*CHANGED):
                stack.enter_context(change())
        yield


@contextmanager
def _replaced(owner_name: str, name: str, value: Any) -> Iterator[None]:
    owner = resolve_name(owner_name)
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _do_nothing(*arguments: Any, **more: Any) -> None:
    pass
