# SPDX-License-Identifier: BSD-3-Clause
"""Runs the self-checking programs of test/mpi/, and names the paths that their calls must take."""

import re

import harness
from harness import KIB

# So small that a few thousand floats fill many chunks and segments, and wrap every ring.
SMALL = {
    "segment_size": 4 * KIB,
    "link_chunk_size": KIB,
    "link_short_size": 128,
    "node_chunk_size": 256,
    "node_short_size": 512,
    "streaming_size": 16 * KIB,
    "device_threshold": 2 * KIB,
}
# Counts of floats. Under SMALL, at any number of ranks, these are short and these are long.
SHORT = [1, 3, 16]
LONG = [1031, 9001]

# Ranks, and the most ranks in a group, that put a job on shared memory, on links, and on both.
ROUTES = {"shm": (3, 3), "pml": (3, 1), "both": (4, 2)}


def path(ranks, node_size, memory, length, on_device=False):
    """The report's words for a "short" or "long" call by a rank that is not alone in its group,
    unless all are."""
    near = "cuda-ipc" if on_device else "shm"
    if ranks == 1:
        algorithm, transports = "copy", "self"
    elif node_size == 1:
        algorithm, transports = "halving-doubling", "pml"
    elif node_size >= ranks:
        algorithm, transports = "slices", near
    else:
        algorithm, transports = "slices+halving-doubling", f"{near}+pml"
    if length == "short" and ranks > 1:
        algorithm = "exchange"
    return f"{memory} {algorithm} {transports} reduce-on-{'device' if on_device else 'host'}"


def for_each(variants):
    """Makes one test of a method for each item of {name suffix: arguments}."""

    class Variants:
        def __init__(self, method):
            self.method = method

        def __set_name__(self, owner, name):
            delattr(owner, name)
            for suffix, arguments in variants.items():

                def test(case, arguments=arguments):
                    self.method(case, *arguments)

                test.__dict__.update(self.__dict__)  # marks such as on_gpu
                setattr(owner, f"{name}_{suffix}", test)

    return Variants


class SweepCase(harness.Case):
    def sweep(self, words, ranks, node_size=None, /, *, xhd=SMALL, job=None, **options):
        """Runs "PROGRAM SCENARIO..." with the options of test/mpi/support/sweep.h.

        `job` holds further keywords for mpirun. The job gets a CUDA driver if a layout needs one.
        """
        program, *scenarios = words.split()
        settings = dict(xhd)
        if node_size:
            settings["node_size"] = node_size
            options["node_size"] = ranks if settings.get("reproducible") else node_size
        options = {
            name: ",".join(map(str, value)) if isinstance(value, list) else value
            for name, value in options.items()
        }
        kinds = set(re.findall("[a-z]+", options.get("layouts", options.get("kinds", ""))))
        cuda = program == "devices" or bool(kinds - {"host"})
        if cuda:
            self.cuda_wrapper()  # skips, before a program is found missing
        command = [self.program(f"mpi/{program}"), *scenarios]
        command += [f"{name}={value}" for name, value in options.items()]
        return self.mpirun(ranks, command, xhd=settings, cuda=cuda, **job or {})

    def assert_calls(self, job, ranks, calls):
        """xhd served this many calls on every rank."""
        self.assertEqual([job.calls(rank) for rank in range(ranks)], [calls] * ranks, "calls")

    def assert_short_and_long(self, job, ranks, node_size, memory, on_device=False, rank=0):
        self.assert_paths(
            job,
            path(ranks, node_size, memory, "short"),
            path(ranks, node_size, memory, "long", on_device),
            rank=rank,
        )

    def assert_took(self, job, *paths, rank=0):
        """These paths ran, perhaps among others."""
        self.assertEqual(set(paths) - job.paths(rank), set(), f"paths that rank {rank} never took")
