"""Seeding the global random generators, with a separate stream for each purpose."""

import random
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    """What the random numbers are for. Saved models are rebuilt from `WEIGHTS`, so its value must stay."""

    WEIGHTS = 0
    STEPS = 1
    ORDER = 2
    SETUP = 3
    VIEWS = 4


def reseed(run_seed: int, stream: Stream, *position: int) -> None:
    """Seed the global generators, which plugins use too."""
    seed = int(np.random.SeedSequence((run_seed, int(stream), *position)).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)
