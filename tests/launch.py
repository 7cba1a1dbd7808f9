"""Runs scripts under torchrun, with all its sockets on loopback."""

import os
import subprocess
import sys

from helpers import ROOT

# Torchrun's own store would listen on every address, but it shares one that is there already.
TORCHRUN = """
import os, socket, sys
from torch.distributed import TCPStore, run
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
shared = {"is_master": True, "multi_tenant": True, "master_listen_fd": listener.detach()}
store = TCPStore("127.0.0.1", port, use_libuv=os.environ.get("USE_LIBUV") != "0", **shared)
run.main(["--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
"""


def torchrun(ranks, script, *args, check=True):
    """Gives the exit status, the output and the errors."""
    paths = [str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        # The store asks for the name of its own address, which must not reach a name server.
        "RES_OPTIONS": "attempts:0",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(paths),
    }
    command = [sys.executable, "-c", TORCHRUN, f"--nproc-per-node={ranks}", ROOT / script, *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), env=os.environ | settings, **pipes) as agent:
        try:
            out, errors = agent.communicate(timeout=400)
        finally:
            # On this signal torchrun ends its ranks.
            agent.terminate()
    assert not check or agent.returncode == 0, errors
    return agent.returncode, out, errors
