# SPDX-License-Identifier: BSD-3-Clause
"""This process's part in the MPI job: joining it, leaving it, and knowing who else has left.

A rank that ends would wait in MPI_Finalize for ranks that wait for it in a call. So it first tells
them why it ends, and how many collectives it has started in each group.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import time
from typing import NamedTuple

from mpi4py import MPI

from xhd import libxhd
from xhd.torch import completion

DEPARTURE_TAG, CREATION_TAG, FIRST_ARRIVAL_TAG = range(3)

# The seconds that a failed rank gives the others to handle their exceptions.
GRACE = 30

# A group's ranks in the job, and how many groups of these ranks were made before it.
GroupKey = tuple[tuple[int, ...], int]


class Departure(NamedTuple):
    cause: str
    started: dict[GroupKey, int]
    heard_at: float


started: dict[GroupKey, int] = {}
# What failed calls hold, since MPI may still read or write it.
abandoned: list[object] = []
# Why this process may no longer call MPI, if so.
closed: str | None = None

_departures: dict[int, Departure] = {}


@functools.cache
def join() -> MPI.Intracomm:
    """The back end's own copy of MPI_COMM_WORLD. The first call is collective."""
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise RuntimeError("xhd: MPI is not running: call MPI.Init_thread(), or let mpi4py do so")
    libxhd.set_stream(MPI.COMM_WORLD, None)
    if MPI.Query_thread() != MPI.THREAD_MULTIPLE:
        raise RuntimeError(
            "xhd: the back end needs MPI_THREAD_MULTIPLE: leave mpi4py.rc.thread_level alone"
        )
    world = MPI.COMM_WORLD.Dup()
    world.Set_errhandler(MPI.ERRORS_RETURN)
    completion.start()
    os.register_at_fork(after_in_child=_close_in_child)
    atexit.register(_leave, world)
    # A program may also call MPI_Finalize itself, which begins by deleting this attribute.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave(world)), True)
    return world


def require_place(rank: int, size: int) -> None:
    world = join()
    if (rank, size) != (world.rank, world.size):
        raise ValueError(
            f"xhd: PyTorch was given rank {rank} of {size}, but mpirun started this process as "
            f"rank {world.rank} of {world.size}: give no rank or world size"
        )


def departures() -> dict[int, Departure]:
    """The ranks that have left so far."""
    status = MPI.Status()
    while message := join().improbe(tag=DEPARTURE_TAG, status=status):
        rank = status.source
        cause, counts = message.recv()
        _departures[rank] = Departure(cause, counts, time.monotonic())
    return _departures.copy()


def _close_in_child() -> None:
    global closed
    closed = "a forked process, such as a data loader's worker, cannot communicate"


def _leave(world: MPI.Intracomm) -> None:
    global closed
    if closed:
        return
    closed = "this rank has left the job"
    completion.stop()
    # mpi4py calls MPI_Finalize after Python has freed its objects, and pending calls go on in it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((abandoned, list(completion.pending))))

    error = getattr(sys, "last_value", None)  # the exception that has ended the program
    cause = f"has failed with {type(error).__name__}: {error}"[:1000] if error else "has exited"
    deadline = time.monotonic() + GRACE
    others = [rank for rank in range(world.size) if rank != world.rank]
    with contextlib.suppress(MPI.Exception):  # a rank has died, and mpirun lets the job go on
        sends = [world.isend((cause, started), rank, DEPARTURE_TAG) for rank in others]
        while len(departures()) < len(others) or not MPI.Request.Testall(sends):
            if error and time.monotonic() > deadline:
                print(f"xhd: rank {world.rank} {cause}, and ends the job", file=sys.stderr)
                world.Abort(1)
            time.sleep(0.001)
