# SPDX-License-Identifier: BSD-3-Clause
"""Other ways to call init_process_group, on one rank."""

import os
import sys

import torch
import torch.distributed as dist
from support import raises, say


def not_selected():
    assert "mpi4py.MPI" not in sys.modules, "importing the back end has started MPI"
    with raises(ValueError, "start it with `mpirun --mca coll xhd`.* Open MPI v.* MASTER_PORT"):
        dist.init_process_group("xhd")
    with raises(RuntimeError, "start it with `mpirun --mca coll xhd`"):
        dist.init_process_group("xhd", store=dist.HashStore(), rank=0, world_size=1)
    # PyTorch's own rendezvous is as it was.
    os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="none")
    with raises(ValueError, "invalid literal for int"):
        dist.init_process_group("gloo")


def low_thread_level():
    import mpi4py

    mpi4py.rc.thread_level = "serialized"
    with raises(RuntimeError, "needs MPI_THREAD_MULTIPLE"):
        dist.init_process_group("xhd")


def given_places():
    for place in {}, {"store": dist.HashStore()}:
        with raises(ValueError, "given rank 1 of 2, but mpirun started this .* rank 0 of 1"):
            dist.init_process_group("xhd", rank=1, world_size=2, **place)
        dist.init_process_group("xhd", rank=0, world_size=1, **place)
        dist.all_reduce(torch.ones(1))
        with raises(ValueError, "no pg_options"):
            dist.new_group(pg_options=object())
        dist.destroy_process_group()


globals()[sys.argv[1]]()
say(f"passed: {sys.argv[1]}")
