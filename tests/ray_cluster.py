"""A Ray cluster of two nodes that binds and talks on loopback only.

Ask for the `ray_cluster` fixture, and import `ray` only inside a test that has it.
"""

import os
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

LOOPBACK = "127.0.0.1"

NODE = {
    "num_cpus": 1,
    "node_ip_address": LOOPBACK,
    "object_store_memory": 100 << 20,
    "include_log_monitor": False,
    "dashboard_agent_listen_port": 0,
}


@pytest.fixture(scope="session")
def ray_cluster():
    """The running `ray.cluster_utils.Cluster`, with this process connected to it."""
    # Ray's sockets go here, and their paths may have only 107 bytes.
    folder = tempfile.mkdtemp(prefix="ray")
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        # Otherwise Ray swaps 127.0.0.1 for the address from which it would reach 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_TMPDIR": folder,
        # On a busy machine, these would pass for a dead node or too little memory.
        "RAY_health_check_timeout_ms": "60000",
        "RAY_raylet_start_wait_time_s": "180",
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_worker_niceness": "0",
        # Workers find a test's functions by their module.
        "PYTHONPATH": os.pathsep.join(paths),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        import ray
        from ray._private import node, ray_constants
        from ray.cluster_utils import Cluster

        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        # Even with the dashboard and usage stats off, that server asks the metadata addresses of
        # three clouds where it runs. Tasks and actors do not need it.
        patch.setattr(node.Node, "start_api_server", lambda *_, **__: None)
        cluster = Cluster()
        try:
            cluster.add_node(**NODE, include_dashboard=False, no_monitor=True)
            cluster.add_node(**NODE)
            ray.init(address=cluster.address, log_to_driver=False)
            assert {entry["NodeManagerAddress"] for entry in ray.nodes()} == {LOOPBACK}
            yield cluster
        finally:
            ray.shutdown()
            # This ends the processes that the cluster started, by their handles.
            cluster.shutdown()
            shutil.rmtree(folder, ignore_errors=True)
