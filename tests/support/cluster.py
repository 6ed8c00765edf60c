"""A real Ray cluster on loopback: `python -m tests.support.cluster NODES_AS_JSON`.

Prints its address and the process of each node, and runs until standard input closes. The part of Ray that
asks cloud metadata addresses is left out, as in bench's own private Ray.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


@contextmanager
def cluster(*nodes):
    """Each node is a dict of `cpus`, `gpus` and `env`. The first is the head."""
    command = [sys.executable, "-m", __name__, json.dumps(nodes)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, **ENVIRONMENT}, **pipes) as process:
        yield json.loads(process.stdout.readline())


def main():
    from ray.cluster_utils import Cluster

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.utils.write_ray_address"),
    ):
        nodes, processes = Cluster(), []
        for node in json.loads(sys.argv[1]):
            with patch.dict(os.environ, node.get("env", {})):
                added = nodes.add_node(
                    num_cpus=node["cpus"],
                    num_gpus=node.get("gpus", 0),
                    resources={"TPU": 0},
                    include_dashboard=False,
                    **({} if processes else {"temp_dir": folder}),
                )
            processes.append(added.all_processes["raylet"][0].process.pid)
        print(json.dumps({"address": nodes.address, "processes": processes}), flush=True)
        sys.stdin.read()
        nodes.shutdown()


if __name__ == "__main__":
    main()
