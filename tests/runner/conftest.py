from pathlib import Path

import pytest

from benchmark.planning import candidates
from tests.support.simulation import Simulation


@pytest.fixture
def simulation(tmp_path, monkeypatch):
    """Installed plugins offer no candidates here, so that nothing is downloaded."""
    monkeypatch.setattr(candidates, "installed", lambda kind: {})
    return Simulation(tmp_path, monkeypatch)


@pytest.fixture
def two_bits():
    """Name a plugin of `tests/support/two_bits.py`."""
    return lambda name: f"{Path(__file__).parents[1] / 'support' / 'two_bits.py'}:{name}"
