# SPDX-License-Identifier: BSD-3-Clause
"""Timeouts, ranks that disagree, and ranks that end too soon. The scenarios need three ranks."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from support import RANK, raises, run, say
from torch.distributed import DistBackendError
from torch.nn.parallel import DistributedDataParallel


def timeout():
    """Rank 2 stays away from each call."""
    groups = [dist.new_group() for _ in range(4)]
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=groups[3])
    loss, tensor = model(torch.ones(2)).sum(), torch.ones(1 << 18)
    for group in groups:
        group.set_timeout(timedelta(milliseconds=200))
    if RANK < 2:
        with raises(DistBackendError, r"xhd: all_reduce on group \d+: timed out after 0.2 s"):
            dist.all_reduce(tensor, group=groups[0])
        with raises(DistBackendError, "an earlier all_reduce has failed: timed out"):
            dist.barrier(groups[0])
        with raises(DistBackendError, "recv .* timed out"):
            dist.recv(torch.ones(1), 2, groups[1])
        work = dist.barrier(groups[2], async_op=True)
        with raises(RuntimeError, "barrier .* timed out"):
            work.get_future().wait()
        assert work.is_completed() and not work.is_success()
        with raises(RuntimeError, "all_reduce .* timed out"):
            loss.backward()
    if RANK == 0:
        with raises(DistBackendError, "new_group .* timed out after 0.1 s"):
            dist.new_group([0, 2], timedelta(milliseconds=100), use_local_synchronization=True)
    dist.barrier()


def disagreement():
    group = dist.new_group()
    with raises(DistBackendError, "all_reduce .*MPI_ERR_.*disagree"):
        dist.all_reduce(torch.ones(4 + RANK), group=group)
    dist.barrier()


def half_started():
    group, tensors = dist.new_group(), [torch.ones(1 << 18), torch.ones(1, device="meta")]
    with raises(TypeError, "not on meta"):
        dist.all_reduce_coalesced(tensors, group=group)
    with raises(DistBackendError, "an earlier all_reduce_coalesced has failed: .*not on meta"):
        dist.barrier(group)


def long_message():
    group, memory = dist.new_group(), torch.zeros(1 << 18)
    if RANK == 0:
        dist.isend(memory + 1, 1, group)
    elif RANK == 1:
        with raises(DistBackendError, "rank 0 sent 1048576 bytes to a tensor of 524288"):
            dist.recv(memory[: 1 << 17], 0, group)
    dist.barrier()
    assert not memory.any()


def departure(leave, cause):
    """Rank 2 ends after its broadcast, which the others must still get."""
    groups, pair, tensor = (
        [dist.new_group() for _ in range(3)],
        dist.new_group([0, 1]),
        torch.ones(1),
    )
    if RANK == 2:
        dist.broadcast(tensor + 1, 2)
        leave()
    with raises(DistBackendError, f"all_reduce on group .*: rank 2 {cause}"):
        dist.all_reduce(torch.ones(1), group=groups[0])
    dist.broadcast(tensor, 2)
    with raises(RuntimeError, f"rank 2 {cause}"):
        dist.barrier(groups[1], async_op=True).get_future().wait()
    with raises(DistBackendError, f"recv .* rank 2 {cause}"):
        dist.recv(torch.ones(1), 2, groups[2])
    with raises(DistBackendError, f"new_group .* rank 2 {cause}"):
        dist.new_group()
    dist.all_reduce(tensor, group=pair)
    assert tensor == 4


def rank_exits():
    departure(sys.exit, "has exited")


def rank_fails():
    departure(lambda: {}["no such sample"], "has failed with KeyError: 'no such sample'")


def nobody_listens():
    """Rank 0 fails while the others wait for something that is none of the back end's."""
    from mpi4py import MPI
    from xhd.torch import job

    job.GRACE = 0.2
    if RANK == 0:
        raise OSError("the disk is full")
    MPI.COMM_WORLD.recv(source=0)
    say("not reached")


run(globals())
