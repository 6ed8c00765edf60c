import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmark.errors import BenchError
from benchmark.execution.allocation import Node, Placement, allocate
from benchmark.execution.machine import Machine

PLENTY = 2**40


@pytest.mark.parametrize(
    ("placement", "nodes", "memory", "expected"),
    [
        ({}, [(2, 0)], 0, (2, 1, 0)),
        ({"workers": 1}, [(2, 0)], 0, (1, 2, 0)),
        ({}, [(64, 0)], 0, (8, 8, 0)),
        ({}, [(16, 2)], 0, (8, 2, 0.25)),
        ({}, [(16, 2)], 0.3, (4, 4, 0.5)),
        ({}, [(16, 2)], 0.9, (2, 8, 1)),
        ({}, [(2, 1)], 0, (2, 1, 0.5)),
        ({"workers": 3}, [(16, 1)], 0, (3, 5, 0.3333)),
        ({"gpus_per_trial": 1}, [(16, 2), (16, 4)], 0, (6, 4, 1)),
        ({"device": "cpu"}, [(4, 2)], 0, (4, 1, 0)),
        ({"device": "mps"}, [(8, 1)], 0, (1, 8, 1)),
    ],
)
def test_workers_cpus_and_gpus(placement, nodes, memory, expected):
    found = allocate(Placement(**placement), [Node(*node, PLENTY) for node in nodes], memory)
    assert (found.workers, found.cpus, found.gpus) == expected


def test_little_memory_means_fewer_and_wider_workers():
    found = allocate(Placement(), [Node(8, 0, 5 * 2**30)])
    assert (found.workers, found.cpus) == (2, 4)


def test_gpu_workers_heed_the_memory_of_the_host():
    found = allocate(Placement(), [Node(16, 2, 13 * 2**30)])
    assert (found.workers, found.gpus) == (4, 0.5)


def test_apple_silicon_gets_one_worker():
    assert allocate(Placement(), [Node(10, 1, PLENTY, apple_gpu=True)]).workers == 1


def test_sharing_a_card_is_not_counted_as_more_throughput():
    assert allocate(Placement(), [Node(16, 2, PLENTY)]).throughput == 2
    assert allocate(Placement(workers=3), [Node(16, 4, PLENTY)]).throughput == 3


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 64), st.integers(0, 8)), min_size=1, max_size=4), st.floats(0, 1))
def test_every_default_worker_has_a_place(offers, memory):
    found = allocate(Placement(), [Node(*offer, PLENTY) for offer in offers], memory)
    places = [
        min(cpus // found.cpus, gpus * int(1 / found.gpus) if found.gpus else cpus) for cpus, gpus in offers
    ]
    assert 1 <= found.workers <= sum(places)


@pytest.fixture
def two_cards(monkeypatch):
    monkeypatch.setattr("benchmark.execution.machine.GPU_DRIVERS", ["/"])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")


def test_cards_keep_the_names_that_the_user_gave(two_cards, monkeypatch):
    monkeypatch.setattr("benchmark.training.device.device_problem", lambda kind: None)
    assert Machine(None).cards == ["3", "5"]


def test_a_card_that_pytorch_cannot_drive_is_refused_with_the_cause(two_cards, monkeypatch):
    monkeypatch.setattr("benchmark.training.device.device_problem", lambda kind: "the driver is too old")
    with pytest.raises(BenchError, match=r"the driver is too old.*--device cpu"):
        Machine(None).node()
    assert Machine("cpu").node().gpus == 0
