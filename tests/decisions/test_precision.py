"""The caller's precision settings belong to the whole process, so they are tried in one of their own."""

from pathlib import Path

from tests.inference.commands import spawn

RESULTS = Path(__file__).parents[1] / "fixtures" / "format1" / "results"
SCRIPT = """
import sys
import numpy as np, torch, benchmark
from benchmark.inference.precision import export_settings

b = torch.backends
LEAVES = [b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv, b.mkldnn.rnn]
pictures = list(np.random.default_rng(0).integers(0, 256, (4, 8, 8), np.uint8))

def state():
    found = [each.fp32_precision for each in [b, b.cudnn, *LEAVES]]
    for read in (lambda: b.cudnn.allow_tf32, lambda: b.cuda.matmul.allow_tf32):
        try:
            found.append(read())
        except RuntimeError:
            found.append("mixed")
    return [*found, torch.get_default_dtype(), torch.is_autocast_enabled("cpu")]

def predict():
    before, inside = state(), set()
    model = benchmark.load_model("digits/speednet", results=sys.argv[1])
    with model.module.register_forward_pre_hook(lambda *_: inside.update(x.fp32_precision for x in LEAVES)):
        found = [each.top for each in model.predict(pictures, 3)]
    model.explain(pictures[0], "3")
    with export_settings():
        torch.export.export(torch.nn.ReLU(), (torch.ones(1),))
    assert inside == {"ieee"}, inside
    assert state() == before, (before, state())
    return found

start, expected = state(), predict()
b.fp32_precision = "tf32"
assert predict() == expected
b.fp32_precision = "none"
assert state() == start, ("a setting no longer follows its parent", state())
with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
    assert predict() == expected
torch.set_float32_matmul_precision("medium")
b.cudnn.allow_tf32 = True
assert predict() == expected
b.cudnn.conv.fp32_precision = b.cuda.matmul.fp32_precision = "ieee"
b.mkldnn.conv.fp32_precision = "bf16"
torch.set_default_dtype(torch.float64)
assert predict() == expected
"""


def test_predictions_ignore_the_callers_precision_settings_and_leave_them_alone():
    done = spawn("-c", SCRIPT, RESULTS)
    assert done.returncode == 0, done.stderr
