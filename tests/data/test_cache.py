import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from benchmark import cache
from benchmark.data import parallel
from benchmark.data.dataset import open_dataset
from benchmark.data.decode import decode
from benchmark.data.images import index
from benchmark.errors import BenchError, DataError
from benchmark.folders import cache_folder
from tests.data.pictures import encoded, labels, scene, scenes, write


@pytest.fixture
def photos(tmp_path):
    """BMP files, so that their sizes are equal."""
    return write(tmp_path, {f"{'ab'[at % 2]}/{at}.bmp": encoded(scene(at), "BMP") for at in range(20)})


@pytest.fixture
def decoded(monkeypatch):
    """The images that opening a dataset decodes."""
    seen, load = [], index.load
    monkeypatch.setattr(index, "load", lambda image, *more: seen.append(image) or load(image, *more))
    return seen


def test_an_added_edited_or_relabelled_file_is_noticed(photos, decoded):
    first = open_dataset(str(photos))
    assert open_dataset(str(photos)).fingerprint == first.fingerprint
    seen = {first.fingerprint}

    def reopen():
        decoded.clear()
        dataset = open_dataset(str(photos))
        assert dataset.fingerprint not in seen
        assert len(decoded) == 1
        seen.add(dataset.fingerprint)
        expected = [decode(photos / image, 8, None) for image in dataset.names]
        assert np.array_equal(np.load(dataset.prepared(8, None)), expected)
        return dataset

    write(photos, {"a/new.png": encoded(scene(50))})
    assert "a/new.png" in labels(reopen())
    before = (photos / "a/0.bmp").stat()
    write(photos, {"a/0.bmp": encoded(scene(51), "BMP")})
    os.utime(photos / "a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    reopen()
    (photos / "a/2.bmp").rename(photos / "b/2.bmp")
    assert labels(reopen())["b/2.bmp"] == "b"


def test_a_file_edited_after_opening_cannot_enter_the_cache(photos, monkeypatch):
    monkeypatch.setattr(index, "_MOST_PREVIEW_BYTES", 0)
    dataset = open_dataset(str(photos))
    write(photos, {dataset.train.names[0]: encoded(scene(77))})
    with pytest.raises(DataError, match=f"changed since it was opened: {dataset.train.names[0]}"):
        dataset.prepared(8, None)
    assert not list((cache_folder() / "pixels").iterdir())


def test_an_interrupted_reading_goes_on_where_it_stopped(photos, decoded):
    def interrupt(what, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_dataset(str(photos), progress=interrupt)
    decoded.clear()
    assert len(labels(open_dataset(str(photos)))) == 20
    assert len(decoded) == 19


def test_damaged_cache_files_are_made_again(photos):
    dataset = open_dataset(str(photos))
    path = dataset.prepared(8, None)
    whole = path.read_bytes()
    for file in (path, *cache_folder().glob("index/*/manifest.npz")):
        file.write_bytes(file.read_bytes()[:500])
    left_by_a_kill = write(path.parent, {f".{path.name}.1.partial": b""})
    assert open_dataset(str(photos)).prepared(8, None).read_bytes() == whole
    assert list(left_by_a_kill.iterdir()) == [path]


def test_two_commands_at_once_share_the_work(photos, decoded):
    archive = shutil.make_archive(photos.with_name(f"{photos.name}-packed"), "zip", photos)
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(lambda _: open_dataset(archive).prepared(8, None), range(3)))
    assert [np.load(path).shape for path in paths] == [(20, 8, 8, 3)]
    assert len(decoded) == 20


def test_progress_reaches_its_total(photos):
    told = []
    open_dataset(str(photos), progress=lambda *step: told.append(step)).prepared(
        8, None, lambda *step: told.append(step)
    )
    assert (f"Reading {photos.name}", 20, 20) in told
    assert told[-1][1:] == (20, 20)


def test_a_full_disk_is_refused_before_writing(photos, monkeypatch):
    dataset = open_dataset(str(photos))
    usage = shutil.disk_usage(photos)._replace(free=cache.SPARE_BYTES + 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match=r"free disk space .* BENCH_CACHE_DIR"):
        dataset.prepared(64, None)


def test_clearing_leaves_what_is_in_use_and_what_is_not_ours(photos):
    old = open_dataset(str(photos)).prepared(4, None)
    cache.claim("features", "f.npy").write_bytes(b"f")
    write(cache.claim("downloads", "flowers"), {"1.jpg": b"downloaded"})
    names = ["mine/notes.txt", "downloads/cifar10/a", "leases/x.claims", "pixels/.photo.jpg.1.partial"]
    mine = write(
        cache_folder(), dict.fromkeys([*names, *(f"{kind}/{'a' * 16}" for kind in cache.KINDS)], b"keep")
    )
    cache.claim("downloads", "cifar10")
    with cache.in_use():
        dataset = open_dataset(str(photos))
        used = dataset.prepared(8, None)
        cache.clear()
        assert (old.exists(), used.exists()) == (False, True)
        assert {entry.kind for entry in cache.entries()} == {"index", "pixels", "features", "downloads"}
    cache.clear()
    assert cache.entries() == []
    left = [path for path in mine.rglob("*") if path.is_file() and ".bench" not in path.parts]
    assert [path.read_bytes() for path in left] == [b"keep"] * (len(names) + len(cache.KINDS))
    assert np.load(dataset.prepared(8, None)).shape == (20, 8, 8, 3)


def test_a_killed_command_holds_nothing(tmp_path):
    script = (
        "import os, sys; from benchmark import cache; from benchmark.data import dataset\n"
        "with cache.in_use(): dataset.open_dataset(sys.argv[1]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, write(tmp_path, scenes({"a": 5, "b": 5}))], check=True)
    assert [(entry.kind, entry.in_use) for entry in cache.clear()] == [("index", False)]


def test_a_cache_that_cannot_be_written_is_explained(photos, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(Path(photos, "a/0.bmp", "cache")))
    with pytest.raises(DataError, match=r"Cannot write the cache .* Set BENCH_CACHE_DIR"):
        open_dataset(str(photos))


def test_unfinished_files_go_when_their_writer_has_gone(photos):
    with cache.in_use():
        files = {f".{cache.claim(kind, 'x.npy').name}.7.partial/part": b"" for kind in cache.KINDS}
        for kind in cache.KINDS:
            write(cache_folder() / kind, files)
        open_dataset(str(photos))
        assert len(list(cache_folder().glob("*/.*.partial"))) == len(cache.KINDS)
    open_dataset(str(photos))
    assert not list(cache_folder().rglob("*.partial"))


def test_a_disk_that_fills_while_writing_is_explained(photos, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    dataset = open_dataset(str(photos))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DataError, match=r"Cannot write the cache .* No space left .* BENCH_CACHE_DIR"):
        dataset.prepared(8, None)
    with pytest.raises(DataError, match=r"No space left .* TMPDIR"), cache.in_use():
        fail(None)
    assert not list(cache_folder().rglob("*.partial"))


def test_no_home_folder_is_needed_only_for_the_default_cache(photos, monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    assert len(open_dataset(str(photos))) == 20
    monkeypatch.delenv("BENCH_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with pytest.raises(BenchError, match=r"no home folder .* BENCH_CACHE_DIR"):
        open_dataset(str(photos))


def test_quick_and_slow_work_comes_back_in_order():
    def work(number):
        end = time.thread_time() + 0.001 * (number // 200 % 2)
        while time.thread_time() < end:
            pass
        return -number

    assert list(parallel.mapped(work, range(600), lambda _: 0)) == [(at, -at) for at in range(600)]
