# SPDX-License-Identifier: BSD-3-Clause
"""libxhd: 16-bit floats with and without the plugin, and attached streams."""

from harness import KIB, NOT_DIRECT, REAL_GPU, Case, on_gpu
from job.cases import END_AT_ONCE, OVER_SHM
from sweeps import ROUTES, SMALL, for_each, path

# On a real GPU every process is slow to start, and ranks take turns on it.
GPU_ROUTES = {"shm": (2, 2), "pml": (2, 1)} if REAL_GPU else ROUTES
WITHOUT_XHD = {"coll": None}


class LibraryCase(Case):
    settings = NOT_DIRECT

    def sweep(self, words, ranks, node_size, *, xhd=SMALL, cuda=True):
        program, *rest = words.split()
        if cuda:
            self.cuda_wrapper()  # skips, before the program is found missing
        command = [self.program(f"library/{program}"), *rest, f"node_size={node_size}"]
        return self.mpirun(ranks, command, xhd=xhd | {"node_size": node_size}, cuda=cuda)


class Halves(LibraryCase):
    """The long count takes every 16-bit value, and ends within a vector and a packet."""

    WORDS = "halves pairs counts=1,19,65539"

    @for_each(ROUTES)
    def test_host(self, ranks, node_size):
        job = self.sweep(f"{self.WORDS} layouts=host/host+2", ranks, node_size, cuda=False)
        self.assert_paths(job, *(path(ranks, node_size, "host", n) for n in ("short", "long")))
        self.assertEqual(job.calls(), 3 * 2 * 6)

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_device(self, ranks, node_size):
        """A user-defined op that the plugin did not recognise would be reduced on the host."""
        larger = {"segment_size": 32 * KIB, "link_chunk_size": 16 * KIB}
        words = f"{self.WORDS} layouts=device/device+2"
        job = self.sweep(words, ranks, node_size, xhd=SMALL | larger)
        long = path(ranks, node_size, "cuda", "long", on_device=True)
        self.assert_paths(job, path(ranks, node_size, "cuda", "short"), long)
        self.assertEqual([row.calls for row in job.rows(0) if row.path == long], [2 * 6])
        self.assertEqual(job.notes(), [])


class Plain(Case):
    def plain(self, words, **keywords):
        return self.mpirun(2, [self.program("library/plain"), *words.split()], **keywords)

    def test_without_the_plugin(self):
        words = "threads=1 threads fortran_handles local_steps conversions rank_sum streams_refused"
        self.assertNotIn("xhd:", self.plain(words, mca=WITHOUT_XHD).stderr)

    def test_first_use_by_threads_under_the_plugin(self):
        self.assert_paths(self.plain("threads=1 threads rank_sum"), OVER_SHM[0])

    @for_each({"under_the_plugin": [{}], "without_it": [WITHOUT_XHD]})
    def test_op_refuses_another_type(self, mca):
        job = self.plain("wrong_type", mca=mca | END_AT_ONCE, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, r"libxhd: xhd_op_max\(\) takes .*, not MPI_UINT16_T")


class Streams(LibraryCase):
    COLLECTIVES = ("allreduce", "iallreduce", "allreduce_init", "bcast")
    SIZES = "counts=5,20000"

    def assert_served(self, job, memories, collectives=COLLECTIVES):
        served = {(row.collective, row.path.split()[0]) for row in job.of(None).rows(0)}
        wanted = {(collective, memory) for collective in collectives for memory in memories}
        self.assertEqual(wanted - served, set())

    @on_gpu
    @for_each(GPU_ROUTES)
    def test_attached_stream_is_waited_for(self, ranks, node_size):
        layouts = "layouts=device,pinned,pinned:device/device:pinned"
        job = self.sweep(f"streams attached {self.SIZES} {layouts}", ranks, node_size)
        self.assert_served(job, ["cuda", "host"])
        self.assertIn(path(ranks, node_size, "cuda", "long", on_device=True), job.paths(0))

    @on_gpu
    def test_default_streams_can_be_attached(self):
        job = self.sweep("streams default_streams counts=5 layouts=device,pinned in_place=0", 2, 2)
        self.assert_served(job, ["cuda", "host"])

    @on_gpu
    def test_legacy_stream_is_waited_for_without_one(self):
        job = self.sweep(f"streams legacy_unattached {self.SIZES} layouts=device", 2, 2)
        self.assert_served(job, ["cuda"])

    def by_default(self, words):
        """Runs on two ranks, with vectors on both sides of the default device threshold."""
        job = self.sweep(f"streams {words} counts=5,2100000", 2, 2, xhd={})
        self.assert_served(job, ["cuda"], ["allreduce", "iallreduce", "allreduce_init"])

    @on_gpu
    def test_blocking_and_per_thread_streams_are_waited_for(self):
        self.by_default("blocking_streams layouts=device")

    @on_gpu
    @for_each({memory: (memory,) for memory in ("pool", "vmm", "managed")})
    def test_the_callers_context_is_waited_for_with(self, memory):
        self.by_default(f"callers_context layouts={memory} in_place=0")

    @for_each({"send": ("device@0:device@1",), "receive": ("device@1:device@0",)})
    def test_the_context_is_waited_for_that_owns_the_buffer_to(self, layout):
        calls = "calls=allreduce,iallreduce,persistent"
        self.by_default(f"buffers_context {calls} layouts={layout} in_place=0")

    def test_later_work_is_not_waited_for(self):
        words = f"streams later_work calls=iallreduce,persistent {self.SIZES} layouts=device,pinned"
        job = self.sweep(words, 2, 2)
        self.assert_served(job, ["cuda", "host"], ["iallreduce", "allreduce_init"])

    def test_other_streams_are_not_waited_for(self):
        """The control: the same late work gives stale sums when its stream is not attached."""
        scenarios = "unattached detached duplicate intercommunicator"
        job = self.sweep(f"streams {scenarios} counts=5 layouts=device,pinned", 2, 2)
        self.assert_served(job, ["cuda", "host"])
