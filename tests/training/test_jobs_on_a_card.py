"""Every kind of job on the pretend card, which fails any operation that mixes devices."""

from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

from benchmark.jobs import context
from benchmark.jobs.context import release_backbones
from benchmark.jobs.feature_files import read_info
from benchmark.jobs.fit_head import release_features
from benchmark.jobs.work import ExportOnnx, Extract, Measure, Screen, TimeModel, Work
from tests.support.jobs import carry_out, job_for, make_job
from tests.training.fake_cuda import CUDA, STEP, fake_card

SINGLE = np.arange(12) % 3
MULTI = np.eye(3, dtype=bool)[SINGLE]


@pytest.mark.parametrize(("labels", "bfloat16"), [(SINGLE, True), (MULTI, False)])
def test_every_kind_of_job_runs_on_a_card_and_no_step_waits(tmp_path, request, labels, bfloat16):
    request.addfinalizer(release_backbones)
    request.addfinalizer(release_features)
    recipe = {"epochs": 1, "batch_size": 6, "size": 16, "balanced_loss": True}
    final = {"labels": labels, "side": 16, "kind": "final", "deploy": True, "options": {"pretrained": False}}
    tuned = recipe | {"start_from_probe": True, "frozen": 0.5}
    network = make_job(tmp_path, "timm:test_resnet", recipe=tuned, **final)[0].work
    head = make_job(tmp_path, "probe:test_resnet", recipe=recipe | {"probe": {"ridge": 1}}, **final)[0].work
    extract = Extract(model=head.model, pixels=network.pixels, rows=np.arange(12))
    folds = np.arange(12) % 2
    works = [
        network,
        head,
        replace(head, test=None, folds=folds),
        Measure(network),
        extract,
        replace(extract, view_seed=0),
        replace(extract, exact=True),
        Screen(
            backbones=head.backbones,
            combinations=((0,),),
            rows=head.train,
            groups=folds,
            target=head.target,
            objective="accuracy",
        ),
        *(TimeModel(export=ExportOnnx(models=(fit.model,), side=16), onnx=None) for fit in (network, head)),
    ]
    with fake_card(bfloat16) as card:
        for work in works:
            card.launches.clear()
            carry_out(*job_for(work), CUDA)
            assert card.launches or isinstance(work, Screen)
    assert not [wait for wait in card.waits if STEP & set(wait)]
    # Models are exported for timing only on a CPU.
    assert all(any(isinstance(work, kind) for work in works) for kind in set(get_args(Work)) - {ExportOnnx})


def test_a_cards_warm_up_is_not_part_of_a_backbones_cost(tmp_path, request, monkeypatch):
    request.addfinalizer(release_backbones)
    head = make_job(tmp_path, "probe:test_resnet", {"pretrained": False}, {"size": 16}, 16, SINGLE)[0].work
    pixels = make_job(tmp_path, side=16, labels=SINGLE)[0].work.pixels
    job, file = job_for(Extract(model=head.model, pixels=pixels, rows=np.arange(12))), tmp_path / "features"
    costs, totals = [], []
    with fake_card() as card:
        # This clock ticks once for each convolution.
        clock = SimpleNamespace(perf_counter=lambda: card.launches["convolution.default"])
        monkeypatch.setattr(context, "time", clock)
        for _ in range(2):
            card.launches.clear()
            file.write_bytes(carry_out(*job, CUDA).output)
            costs.append(read_info(file).seconds)
            totals.append(clock.perf_counter())
    assert totals[0] > totals[1] > 0
    assert costs == [totals[1]] * 2
