# SPDX-License-Identifier: BSD-3-Clause
"""The key-value store that PyTorch asks of a rendezvous. Groups of other back ends meet in it."""

import os
import socket
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from mpi4py import MPI

LOOPBACK = "127.0.0.1"


def connect(world: MPI.Intracomm, timeout: timedelta) -> dist.Store:
    """Rank 0 serves it on a free port, and tells the others where. All ranks call this."""
    hosts = world.gather(socket.gethostname())
    options: dict[str, Any] = {"timeout": timeout, "wait_for_workers": False}
    if torch.__version__ >= "2.4":
        options["use_libuv"] = False  # which not every build has
    if hosts is None:
        return dist.TCPStore(*world.bcast(None), **options)

    host, port = os.environ.get("MASTER_ADDR") or hosts[0], 0
    if len(set(hosts)) == 1:
        host = LOOPBACK
        if torch.__version__ >= "2.1":  # a job on one host then opens no port to the network
            listener = socket.create_server((host, 0), backlog=socket.SOMAXCONN)
            port, options["master_listen_fd"] = listener.getsockname()[1], listener.detach()
    store = dist.TCPStore(host, port, is_master=True, **options)
    world.bcast((host, store.port))
    return store
