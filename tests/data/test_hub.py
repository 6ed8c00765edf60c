"""The Hub's own client, against a stand-in on the loopback address."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest

from benchmark.data.dataset import open_dataset
from tests.data.pictures import hub_parquet, scenes, write

COMMIT = "c0ffee" * 6 + "c0de"
PETS = scenes({"cat": 10, "dog": 10})
SCRIPT = """
import sys
from benchmark.data.dataset import open_dataset
from benchmark.errors import DataError
for name in sys.argv[1:]:
    try:
        print(open_dataset(name).fingerprint)
    except DataError as error:
        print(str(error).splitlines()[0])
"""


@pytest.fixture
def hub():
    rows = [(image, at // 10) for at, image in enumerate(PETS.values())]
    files = {"README.md": b"Pets", "data/train-00000-of-00001.parquet": hub_parquet(rows, ["cat", "dog"])}
    tree = [
        {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
        for n, c in files.items()
    ]
    about = {"id": "me/pets", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
    pages = {
        "/api/datasets/me/pets/revision/main": json.dumps(about).encode(),
        f"/api/datasets/me/pets/tree/{COMMIT}": json.dumps(tree).encode(),
        **{f"/datasets/me/pets/resolve/{COMMIT}/{name}": content for name, content in files.items()},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            page = pages.get(unquote(urlsplit(self.path).path))
            self.send_response(200 if page else 404)
            self.send_header("Content-Length", str(len(page or b"")))
            self.send_header("ETag", f'"{hashlib.sha1(page or b"").hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            if not page:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            return page or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_hub_dataset_equals_the_same_images_in_folders(tmp_path, hub):
    def run(*names, **settings):
        # In a process of its own, because the client reads its settings once.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
        env |= {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "127.0.0.1", **settings}
        return subprocess.check_output(
            [sys.executable, "-c", SCRIPT, *names], env=env, text=True
        ).splitlines()

    expected = open_dataset(str(write(tmp_path / "pets", PETS))).fingerprint
    found, missing = run("hf:me/pets", "hf:me/nothing")
    assert found == expected
    assert missing.startswith("Cannot get hf:me/nothing from the Hub.")
    assert run("hf:me/pets", HF_HUB_OFFLINE="1") == [expected]
