# SPDX-License-Identifier: BSD-3-Clause
"""Work objects, futures, and calls that are refused. The scenarios need three ranks."""

import gc
import threading
import time
import weakref
from datetime import timedelta

import torch
import torch.distributed as dist
from support import RANK, RANKS, raises, run, same
from torch.distributed import ReduceOp

TOTAL = sum(range(RANKS))
LONG = 1 << 18


def own(count=4):
    return torch.full((count,), float(RANK))


def total(count=4):
    return torch.full((count,), float(TOTAL))


def until(condition):
    """Waits outside the back end. The job's own time limit ends a wait in vain."""
    while not condition():
        time.sleep(0.01)


def nonblocking():
    """The other ranks join the call only once rank 0 has seen that it is pending."""
    side, tensor = dist.new_group(), own()
    if RANK == 0:
        work = dist.all_reduce(tensor, async_op=True)
        with raises(dist.DistBackendError, r"wait\(\) timed out after 0.05 s"):
            work.wait(timedelta(milliseconds=50))
        assert not work.is_completed() and not work.get_future().done()
    dist.barrier(side)
    if RANK != 0:
        work = dist.all_reduce(tensor, async_op=True)
    until(work.is_completed)
    assert work.wait() and work.is_success() and work.exception() is None
    same([tensor, *work.result(), *work.get_future().wait()], [total()] * 3)


def futures_resolve_alone():
    """In the order of the calls, with the copies and divisions done, while the program sleeps."""
    seen = []
    for count in LONG, 2, 2, LONG, 2:
        work = dist.all_reduce(own(2 * count)[::2], ReduceOp.AVG, async_op=True)
        work.get_future().then(lambda future: seen.append(future.value()[0].clone()))
        until(lambda: len(seen) != 3 or time.sleep(0.3) is None)  # the thread falls asleep
    until(lambda: len(seen) == 5)
    same(
        sorted(seen, key=len), [total(count) / RANKS for count in (2, 2, 2, LONG, LONG)], "futures"
    )


def independent_groups():
    groups, tensors = [dist.new_group(), dist.new_group()], [own(LONG), 2 * own(LONG)]
    order = (0, 1) if RANK % 2 else (1, 0)
    for work in [dist.all_reduce(tensors[i], group=groups[i], async_op=True) for i in order]:
        work.wait()
    same(tensors, [total(LONG), 2 * total(LONG)])

    def repeat(i):
        for _ in range(30):
            dist.all_reduce(tensors[i].copy_(own(LONG)), group=groups[i])

    threads = [threading.Thread(target=repeat, args=[i]) for i in order]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    same(tensors, [total(LONG)] * 2)


def lifetime():
    """Rank 0 drops its input and its Work before the others have started."""
    side, tensor, output = dist.new_group(), own(LONG), torch.empty(RANKS * LONG)
    alive = weakref.ref(tensor)
    if RANK == 0:
        dist.all_gather_into_tensor(output, tensor, async_op=True)
        del tensor
        gc.collect()
        assert alive() is not None
    dist.barrier(side)
    if RANK != 0:
        dist.all_gather_into_tensor(output, tensor)
        del tensor
    until(lambda: alive() is None)
    same(output, torch.arange(float(RANKS)).repeat_interleave(LONG))


def barrier_ends_earlier_calls():
    tensor = own(LONG)
    dist.all_reduce(tensor, ReduceOp.AVG, async_op=True)
    dist.barrier()
    same(tensor, total(LONG) / RANKS)


def coalescing_on_a_device():
    tensors = [own(), own(LONG)]
    with dist._coalescing_manager(device=torch.device("cpu")):
        for tensor in tensors:
            dist.all_reduce(tensor)
    same(tensors, [total(), total(LONG)])


def functional_collectives():
    from torch.distributed import _functional_collectives as functional

    world = dist.group.WORLD
    same(functional.all_reduce(own(), "avg", world) + 0, total() / RANKS)
    same(functional.all_gather_tensor(own(1), 0, world) + 0, torch.arange(float(RANKS)))
    same(functional.reduce_scatter_tensor(own(RANKS), "sum", 0, world) + 0, total(1))
    same(functional.all_to_all_single(own(RANKS), None, None, world) + 0, torch.arange(3.0))


def odd_tensors():
    scalar, leaf = torch.tensor(float(RANK)), own(8).view(2, 4).t().requires_grad_()
    with torch.inference_mode():
        frozen = own(8)[::2]
    conjugate = (own() * 1j).conj()
    for tensor in scalar, leaf, frozen:
        dist.all_reduce(tensor, ReduceOp.AVG)
        same(tensor, torch.full_like(tensor, TOTAL / RANKS))
    assert leaf._version == 0 and leaf.grad_fn is None
    dist.group.WORLD.allreduce(conjugate).wait()
    same(conjugate.resolve_conj(), total() * -1j)

    tensor, output = own(RANKS), torch.empty(1)
    dist.reduce_scatter_tensor(output, tensor, dist._make_nccl_premul_sum(0.5))
    same([output, tensor], [total(1) / 2, own(RANKS)])
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(torch.tensor([2.0])))
    same(tensor, 2 * total(RANKS))


def refusals():
    """Only rank 1 makes these calls, so each must raise at once, and leave the group sound."""
    world, four, three = dist.group.WORLD, own(), own(3)
    cases = [
        (TypeError, "no sparse", dist.all_reduce, four.to_sparse()),
        (TypeError, "not on meta", dist.all_reduce, four.to("meta")),
        (TypeError, "BAND does not take .*float32", dist.all_reduce, four, ReduceOp.BAND),
        (TypeError, "AVG does not take .*bool", dist.all_reduce, four.bool(), ReduceOp.AVG),
        (TypeError, "SUM does not take .*float8", dist.all_reduce, four.to(torch.float8_e5m2)),
        (TypeError, "differ in dtype", dist.all_gather_into_tensor, own(12), four.int()),
        (ValueError, "output must have 12 elements", dist.all_gather_into_tensor, four, four),
        (ValueError, "input must have 12 elements", dist.reduce_scatter_tensor, four, four),
        (ValueError, "list must have 3 tensors, but has 2", dist.all_gather, [four, four], four),
        (ValueError, "input must have 4 elements", dist.all_gather, [four] * 3, three),
        (ValueError, "differ in size", dist.scatter, four, [four, four, three], 1),
        (ValueError, "4 rows cannot be split evenly", dist.all_to_all_single, four, four),
        (ValueError, r"split as \[1, 1, 1\]", dist.all_to_all_single, four, three, [1, 1, 1]),
        (ValueError, "itself 1 elements", dist.all_to_all_single, four, three, [1, 2, 1]),
        (ValueError, "no rank 3", world.broadcast, four, 3),
        (ValueError, "no rank -1", world.send, [four], -1, 0),
        (ValueError, "tag must be from 0", dist.send, four, 0, None, -1),
        (ValueError, "one tensor for each rank, not 2", world.allreduce, [four, four]),
        (NotImplementedError, "no monitored_barrier", dist.monitored_barrier),
    ]
    for kind, pattern, function, *arguments in cases * (RANK == 1):
        with raises(kind, pattern):
            function(*arguments)
    dist.all_reduce(four)
    same(four, total())


def groups_come_and_go():
    """xhd's shared memory goes with a group."""

    def segments():
        with open("/proc/self/maps") as maps:
            return maps.read().count("/SYSV")

    before = segments()
    for _ in range(5):
        group = dist.new_group()
        for _ in range(40):
            dist.barrier(group)
        assert segments() > before
        dist.destroy_process_group(group)
    assert segments() == before
    with raises(dist.DistBackendError, "has been destroyed"):
        group.barrier()
    dist.destroy_process_group()
    dist.init_process_group("xhd")
    nonblocking()


def thread_sleeps():
    """Once there have been no calls for a while, the completion thread is not scheduled at all."""
    (thread,) = [each for each in threading.enumerate() if each.name == "xhd-completion"]
    clock = time.pthread_getcpuclockid(thread.ident)
    until(lambda: time.clock_gettime_ns(clock) == (time.sleep(0.2) or time.clock_gettime_ns(clock)))


def huge():
    """More elements than an int counts."""
    pair = dist.new_group([0, 1])
    if RANK < 2:
        tensor = torch.full((2**31 + 5,), RANK + 1, dtype=torch.uint8)
        dist.all_reduce(tensor, group=pair)
        assert torch.aminmax(tensor) == (3, 3)
        with raises(ValueError, "at most 2147483647 elements"):
            dist.send(tensor, 1 - RANK, pair)


def finalize_by_hand():
    from mpi4py import MPI

    MPI.Finalize()
    with raises(dist.DistBackendError, "this rank has left the job"):
        dist.barrier()


run(globals())
