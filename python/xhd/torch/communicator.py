# SPDX-License-Identifier: BSD-3-Clause
"""A process group's MPI communicator, and whether a call on it can still end."""

import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable

from mpi4py import MPI

from xhd import libxhd
from xhd.torch import job

# The seconds by which a rank's last message may arrive after the news that it has left.
STRAGGLING = 1.0

_made: Counter[tuple[int, ...]] = Counter()


class Communicator:
    def __init__(self, ranks: tuple[int, ...], name: str, timeout: float) -> None:
        self.ranks, self.name, self.timeout = ranks, name, timeout
        self.rank, self.size = ranks.index(job.join().rank), len(ranks)
        self.comm = MPI.Intracomm()
        # Why the group takes no more calls, if so.
        self.failure: str | None = None
        self._key = ranks, _made[ranks]
        # Messages that are left from a group that was never made must not count for another.
        self.arrival_tag = job.FIRST_ARRIVAL_TAG + zlib.crc32(repr(self._key).encode()) % 32_000
        self._lock = threading.Lock()
        self._stream: int | None = None
        _made[ranks] += 1
        job.started[self._key] = 1  # making the group is its first collective

    def create(self) -> None:
        """Blocks until all of the group's ranks have called it."""
        everyone = job.join().Get_group()
        members = everyone.Incl(self.ranks)
        self.comm = job.join().Create_group(members, job.CREATION_TAG)
        members.Free()
        everyone.Free()
        self.comm.Set_errhandler(MPI.ERRORS_RETURN)
        self.comm.Set_name(f"PyTorch group {self.name}")

    def free(self) -> None:
        """Pending calls go on."""
        if self.comm and not job.closed:
            self.comm.Free()

    def start(
        self, stream: int | None, function: Callable[..., MPI.Request], *arguments: object
    ) -> tuple[MPI.Request, int]:
        """Starts a collective behind the work in a CUDA stream. Also returns the call's number."""
        with self._lock:
            if stream != self._stream:
                libxhd.set_stream(self.comm, stream)
                self._stream = stream
            request = function(self.comm, *arguments)
            number = job.started[self._key] = job.started[self._key] + 1
        return request, number

    def why_collective_is_stuck(self, number: int) -> str | None:
        for rank, departure in job.departures().items():
            if rank in self.ranks and departure.started.get(self._key, 0) < number:
                return f"rank {rank} {departure.cause}"
        return None

    def why_message_is_stuck(self, peer: int) -> str | None:
        """A receive from any source is stuck once all other ranks have left."""
        peers = [peer] if peer != MPI.ANY_SOURCE else set(range(self.size)) - {self.rank}
        ranks = [self.ranks[each] for each in peers]
        departures, limit = job.departures(), time.monotonic() - STRAGGLING
        if ranks and all(r in departures and departures[r].heard_at < limit for r in ranks):
            return f"rank {ranks[0]} {departures[ranks[0]].cause}"
        return None
