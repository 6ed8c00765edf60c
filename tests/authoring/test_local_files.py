from pathlib import Path

from benchmark.store.results import Results
from tests.inference.commands import bench, follow


def test_the_examples_of_the_docs_run_and_an_edit_makes_a_new_entry(tmp_path):
    follow("plugins.md", tmp_path)
    results = Results(Path("results"))
    before = {entry.model: entry for entry in results.current_entries()}
    assert {entry.status for entry in before.values()} == {"done"}
    assert before["with-sign"].parameters == before["with-adamw"].parameters
    trials = results.trials(before["with-sign"].study)
    assert len({trial.settings["optimiser.options.shrink"] for trial in trials}) == 3

    # What these raise can only come from the workers, which must have got the edited classes.
    parts = Path("parts.py").read_text()
    Path("mine.py").write_text(
        Path("mine.py").read_text().replace("nn.ReLU()", "nn.ReLU(), nn.LayerNorm(64)")
    )
    Path("loss.py").write_text(parts.replace("loss = torch", "raise ValueError(self.gamma); torch"))
    Path("parts.py").write_text(parts.replace("weight -= ", "raise ValueError(group['shrink']); "))
    loss = '{name: "loss.py:Focal", options: {gamma: 7}}'
    other = f"  - {{plugin: mine.py, name: with-loss, recipe: {{loss: {loss}}}}}\n"
    Path("optimisers.yaml").write_text(
        Path("optimisers.yaml").read_text().replace("budget:", f"{other}budget:")
    )
    assert bench("run", "optimisers.yaml", "--trials", 0).returncode == 1

    after = {entry.model: entry for entry in results.current_entries()}
    assert after["with-adamw"].study != before["with-adamw"].study
    assert after["with-adamw"].parameters == before["with-adamw"].parameters + 128
    assert "ValueError: 0.01" in after["with-sign"].error
    assert "ValueError: 7" in after["with-loss"].error
    assert before["with-adamw"] in results.entries()
