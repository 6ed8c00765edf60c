"""Importing this imports what a worker needs. A private Ray's workers do so as soon as they start."""

import gc

# Imports make millions of objects that live for ever. Sweeping them, now and later, would cost seconds.
gc.disable()
try:
    import ray.tune  # noqa: F401
    import torch._dynamo  # noqa: F401  The first optimiser would import it.

    import benchmark.jobs.perform  # noqa: F401
finally:
    gc.freeze()
    gc.enable()
