import pytest


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    for variable in ("BENCH_DATA_DIR", "BENCH_RESULTS_DIR"):
        monkeypatch.delenv(variable, raising=False)
