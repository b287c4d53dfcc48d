# SPDX-License-Identifier: BSD-3-Clause
"""Runs the programs built on test/mpi/support/operation.h, and holds their tally to the report."""

from harness import MEMORY, PLACE, SOON_WARM, TRANSPORTS
from sweeps import SMALL, SweepCase, path


def forms(*names):
    """The report's names for the blocking, nonblocking and persistent form of each."""
    return [form for name in names for form in (name, f"i{name}", f"{name}_init")]


BLOCKING = ["allreduce", "reduce", "scan", "exscan", "reduce_scatter", "reduce_scatter_block"]
BLOCKING += ["allgather", "allgatherv", "gather", "gatherv", "scatter", "scatterv"]
BLOCKING += ["alltoall", "alltoallv", "alltoallw", "bcast", "barrier"]
ALL = forms(*BLOCKING)
WITH_REQUEST = [name for name in ALL if name not in BLOCKING]
BARRIERS = forms("barrier")
SCANS = forms("scan", "exscan")
ALLTOALLS = forms("alltoall")
# In these no rank knows all the counts, and a rank may have nothing to send or receive.
IRREGULAR = forms("gatherv", "scatterv", "alltoallv", "alltoallw")
# In these each pair of ranks finds its own way.
BY_PAIRS = forms("gather", "scatter") + ALLTOALLS + IRREGULAR
WITH_DATA = [name for name in ALL if name not in BARRIERS]

# The module collectives, which runs on several builds, sweeps the first of these two lists. The
# module properties sweeps the second.
COMMON = ["allreduce", "reduce", "reduce_scatter", "reduce_scatter_block", "allgather", "bcast"]
COMMON += ["alltoall", "barrier"]
COMMON += [f"i{name}" for name in COMMON] + ["allreduce_init"]
OTHERS = [name for name in ALL if name not in COMMON]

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
        if name in SCANS:  # whose every rank sends by itself once there are several groups
            transports = transports.rpartition("+")[2]
        if name in BY_PAIRS and "+" not in transports and "cuda-ipc" not in transports:
            place = "reduce-on-host"  # since only CUDA IPC takes a block through a GPU's arena
        return f"{memory} {transports} {place}"

    return {fitted(*words.split()) for words in expected}


def ways(job, name, rank=0):
    return {way(words) for words in job.of(name).paths(rank)}


def ways_in_any_form(job, collective):
    return {found for name in forms(collective) for found in ways(job, name)}


def certain(name, found):
    """What does not depend on the roots, counts and displacements that a program has drawn. Those
    decide whether a rank has a block in device memory, and whether it goes from GPU to GPU."""
    if name not in IRREGULAR + forms("allgatherv", "gather", "scatter"):
        return found
    return {words.split()[1].replace("cuda-ipc", "shm") for words in found}


def cold_ways(job, name, rank):
    """The ways that only calls over the PML went, as a new communicator's first do."""
    return {found for found in ways(job, name, rank) if " pml " in found}


class OperationCase(SweepCase):
    calls = ALL  # what a program makes, and what the assertions cover, unless a test says otherwise

    def operate(self, words, ranks, node_size=None, *, names=None, **options):
        """A sweep that must make the calls in `names`, and whose every call xhd must serve."""
        if self.calls != ALL:
            options.setdefault("calls", self.calls)
        job = self.sweep(words, ranks, node_size, **options)
        names = self.calls if names is None else names
        self.assert_served(job, ranks, names, splits=len(options.get("splits", [])))
        return job

    def stress(self, ranks, node_size, scenario="mix", **options):
        """Chance may leave out a form of a collective, but not all three."""
        options = {"ops": EVERY_OP, "shapes": EVERY_SHAPE, "kinds": "host"} | options
        options.setdefault("xhd", SMALL | SOON_WARM)
        job = self.operate(f"stress {scenario}", ranks, node_size, names=[], **options)
        self.assertEqual([name for name in BLOCKING if not ways_in_any_form(job, name)], [])
        return job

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
            # These count also without bytes, and Open MPI may add some barriers of its own.
            for rank, facts in made.items() if name in BARRIERS + IRREGULAR else ():
                self.assertGreaterEqual(job.of(name).calls(rank), facts["calls"], f"{name} calls")

    def assert_ways(self, job, *expected, names=None, rank=0, cold=False):
        """Each of these collectives went exactly these ways. With `cold`, the program has made
        communicators, whose first calls may also have gone over the PML."""
        found, wanted = {}, {}
        for name in self.calls if names is None else names:
            # No length that all ranks know ends an irregular call's start over the PML.
            early = cold_ways(job, name, rank) if cold or name in IRREGULAR else set()
            found[name] = certain(name, ways(job, name, rank))
            wanted[name] = certain(name, ways_for(name, expected) | early)
        self.assertEqual(found, wanted, f"ways of rank {rank}")

    def assert_went(self, job, *expected, names=None, rank=0):
        """Each went these ways, perhaps among others."""
        missed = {
            name: certain(name, ways_for(name, expected)) - certain(name, ways(job, name, rank))
            for name in (self.calls if names is None else names)
        }
        missed = {name: left for name, left in missed.items() if left}
        self.assertEqual(missed, {}, f"ways that rank {rank} never went")

    def assert_mix_went(self, job, expected):
        """Each collective of a stress job went this way, in one form or another."""
        for name in BLOCKING:
            found = certain(name, ways_in_any_form(job, name))
            self.assertLessEqual(certain(name, ways_for(name, [expected])), found, name)


class PropertyCase(OperationCase):
    """Runs test/mpi/properties. The seeds are fixed, since the paths that run depend on them."""

    def cases(self, processes, node_size=None, **options):
        """xhd must serve every call. Takes the program's options, and `xhd` and `job`."""
        defaults = {"xhd": {}, "seed": processes + 100 * (node_size or 0), "ops": EVERY_OP}
        defaults["shapes"] = ["floats", "bytes", "structs", "structs"]
        job = self.sweep("properties", processes, node_size, **defaults | options)
        self.assert_served(job, processes, [])
        return job

    def assert_ran(self, job, collectives, *paths, memory="host"):
        """Each "ALGORITHM TRANSPORTS" ran for each collective, in some form on some rank."""
        missed = {}
        for name in collectives:
            ran = {
                words.rpartition(" ")[0] for form in forms(name) for words in job.of(form).paths()
            }
            if left := {f"{memory} {words}" for words in paths} - ran:
                missed[name] = left
        self.assertEqual(missed, {}, "paths that never ran")
