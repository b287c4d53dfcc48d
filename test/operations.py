# SPDX-License-Identifier: BSD-3-Clause
"""Runs the programs built on test/mpi/support/operation.h, and holds their tally to the report."""

import re

from harness import MEMORY, PLACE, TRANSPORTS
from sweeps import SweepCase, path

BLOCKING = ["allreduce", "reduce", "reduce_scatter", "reduce_scatter_block", "allgather", "bcast"]
BLOCKING += ["alltoall", "barrier"]
WITH_REQUEST = [f"i{name}" for name in BLOCKING] + ["allreduce_init"]
ALL = BLOCKING + WITH_REQUEST
BARRIERS = ["barrier", "ibarrier"]
ALLTOALLS = ["alltoall", "ialltoall"]
WITH_DATA = [name for name in ALL if name not in BARRIERS]

# Under sweeps.SMALL, short for every call on a few ranks, and long enough to wrap all rings.
SHORT_AND_LONG = [2, 3001]
# A non-commutative op gets whole vectors, and those that fit no slot go over the PML.
COMMUTATIVE_OPS = ["sum", "sum", "max", "sliced"]
NON_COMMUTATIVE_OPS = ["affine", "tangled"]
USER_OPS = ["sliced", *NON_COMMUTATIVE_OPS]
EVERY_OP = COMMUTATIVE_OPS + NON_COMMUTATIVE_OPS
EVERY_SHAPE = ["floats", "structs"]
MIXED = ["device/host", "host:device/device:host/device"]

STRESS_KINDS = ["host", "host+4", "device", "device", "device+4", "managed", "pinned"]


def way(words):
    """A path without its algorithm, which xhd is free to choose for each collective."""
    return " ".join(words.split()[word] for word in (MEMORY, TRANSPORTS, PLACE))


def way_of(ranks, node_size, memory, on_device=False):
    return way(path(ranks, node_size, memory, "long", on_device))


def ways_for(name, expected):
    """The ways that this collective goes where an allreduce would go the expected ones."""

    def fitted(memory, transports, place):
        if name in BARRIERS:  # which have no buffers
            return f"host {transports.replace('cuda-ipc', 'shm')} reduce-on-host"
        if name in ALLTOALLS:  # whose every rank sends by itself once there are several groups
            transports = transports.rpartition("+")[2]
        return f"{memory} {transports} {place}"

    return {fitted(*words.split()) for words in expected}


def ways(job, name, rank=0):
    return {way(words) for words in job.of(name).paths(rank)}


def cold_ways(job, name, rank):
    """The ways that only short vectors over the PML went, as a new communicator's first do."""
    rows = job.of(name).rows(rank)
    cold = [row for row in rows if re.match(r"\w+ (exchange|tree|pairwise) pml ", row.path)]
    return {way(row.path) for row in cold} - {way(row.path) for row in rows if row not in cold}


class OperationCase(SweepCase):
    def operate(self, words, ranks, node_size=None, *, names=ALL, **options):
        """A sweep that must make the calls in `names`, and whose every call xhd must serve."""
        job = self.sweep(words, ranks, node_size, **options)
        self.assert_served(job, ranks, names, splits=len(options.get("splits", [])))
        return job

    def stress(self, ranks, node_size, **options):
        options = {"ops": EVERY_OP, "shapes": EVERY_SHAPE, "kinds": "host"} | options
        return self.operate("stress mix", ranks, node_size, **options)

    def assert_served(self, job, ranks, names, splits=0):
        self.assertEqual(job.errors(), [])
        for name in ALL:
            made = {facts["rank"]: facts for facts in job.facts(f"made {name}")}
            self.assertTrue(made or name not in names, f"the program made no {name}")
            # MPI_Comm_split gathers two ints from each rank.
            beside = splits * 8 * ranks if name == "allgather" else 0
            self.assertEqual(
                [sum(row.bytes for row in job.of(name).rows(rank)) for rank in range(ranks)],
                [made.get(rank, {"bytes": 0})["bytes"] + beside for rank in range(ranks)],
                f"bytes of {name} by rank",
            )
            # A barrier has no bytes to count, and Open MPI may add some of its own.
            for rank, facts in made.items() if name in BARRIERS else ():
                self.assertGreaterEqual(job.of(name).calls(rank), facts["calls"], f"{name} calls")

    def assert_ways(self, job, *expected, names=ALL, rank=0, cold=False):
        """Each of these collectives went exactly these ways. With `cold`, the program has made
        communicators, whose first short calls may also have gone over the PML."""
        found = {name: ways(job, name, rank) for name in names}
        wanted = {name: ways_for(name, expected) for name in names}
        for name in names if cold else ():
            wanted[name] |= cold_ways(job, name, rank)
        self.assertEqual(found, wanted, f"ways of rank {rank}")

    def assert_went(self, job, *expected, names=ALL, rank=0):
        """Each went these ways, perhaps among others."""
        missed = {
            name: left
            for name in names
            if (left := ways_for(name, expected) - ways(job, name, rank))
        }
        self.assertEqual(missed, {}, f"ways that rank {rank} never went")
