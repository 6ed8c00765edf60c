import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.errors import BenchError
from benchmark.execution.allocation import Node, Placement, allocate
from benchmark.training.device import allocated_device

PLENTY = 2**40


@pytest.mark.parametrize(
    ("placement", "nodes", "memory", "expected"),
    [
        ({}, [(2, 0)], 0, (2, 1, 0)),
        ({"workers": 1}, [(2, 0)], 0, (1, 2, 0)),
        ({}, [(64, 0)], 0, (8, 8, 0)),
        ({}, [(16, 2)], 0, (8, 1, 0.25)),
        ({}, [(16, 2)], 0.3, (4, 1, 0.5)),
        ({}, [(16, 2)], 0.9, (2, 1, 1)),
        ({}, [(2, 1)], 0, (2, 1, 0.5)),
        ({"workers": 3}, [(16, 1)], 0, (3, 1, 0.3333)),
        ({"gpus_per_trial": 1}, [(16, 2), (16, 4)], 0, (6, 1, 1)),
        ({"device": "cpu"}, [(4, 2)], 0, (4, 1, 0)),
        ({"device": "mps"}, [(8, 1)], 0, (1, 1, 1)),
    ],
)
def test_workers_cpus_and_gpus(placement, nodes, memory, expected):
    found = allocate(Placement(**placement), [Node(*node, PLENTY) for node in nodes], memory)
    assert (found.workers, found.cpus, found.gpus) == expected


def test_little_memory_means_fewer_and_wider_workers():
    found = allocate(Placement(), [Node(8, 0, 5 * 2**30)])
    assert (found.workers, found.cpus) == (2, 4)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 64), st.integers(0, 8)), min_size=1, max_size=4), st.floats(0, 1))
def test_every_default_worker_has_a_place(offers, memory):
    found = allocate(Placement(), [Node(*offer, PLENTY) for offer in offers], memory)
    places = [
        min(cpus // found.cpus, gpus * int(1 / found.gpus) if found.gpus else cpus) for cpus, gpus in offers
    ]
    assert 1 <= found.workers <= sum(places)


@pytest.mark.parametrize(
    ("gpus", "cuda", "mps", "expected"),
    [(0, True, True, "cpu"), (0.5, True, False, "cuda"), (1, False, True, "mps"), (1, False, False, None)],
)
def test_the_device_follows_the_allocation(monkeypatch, gpus, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    if expected:
        assert allocated_device(gpus).type == expected
    else:
        with pytest.raises(BenchError, match="--device cpu"):
            allocated_device(gpus)
