# SPDX-License-Identifier: BSD-3-Clause
"""Datatypes whose blocks are very many, far apart, or in different kinds of memory."""

from harness import KIB, MEMORY, on_gpu, unsanitized
from sweeps import ROUTES, SMALL, SweepCase, for_each

MEMORIES = {"host": ("host",), "device": ("device",)}


class DatatypeCase(SweepCase):
    def datatypes(self, scenario, ranks, node_size=None, *, xhd=None, **options):
        words = f"datatypes {scenario}"
        return self.sweep(words, ranks, node_size, xhd=xhd or {}, in_place=0, **options)


class ManyBlocks(DatatypeCase):
    @on_gpu
    @for_each(ROUTES)
    def test_nested_and_cut_anywhere(self, ranks, node_size):
        layouts = ["host", "device/host:device"]
        job = self.datatypes("nested", ranks, node_size, xhd=SMALL, counts=70, layouts=layouts)
        self.assertEqual(job.of("allgather").calls(), 2)

    @unsanitized
    @for_each(MEMORIES)
    def test_work_is_linear_on_the(self, memory):
        """Short segments make the square show with fewer blocks: it is ten times the work or more.
        One rank waits for no peer, so its processor time is all work."""
        options = {"counts": 200000, "block_length": 50, "layouts": memory}
        job = self.datatypes("linear", 1, xhd=SMALL | {"segment_size": 4 * KIB}, **options)
        self.assertEqual(job.of("allgather").calls(), 65)
        self.assertLess(job.facts("work")[0]["percent"], 500)


class AbsoluteAddresses(DatatypeCase):
    """An in-place allreduce on MPI_BOTTOM with a user op, of a type resized to lower bound 0."""

    @for_each(ROUTES)
    def test_near_each_other(self, ranks, node_size):
        self.assert_calls(self.datatypes("on_stack", ranks, node_size), ranks, 2)

    @unsanitized
    def test_terabytes_apart(self):
        self.assert_calls(self.datatypes("far_apart", 3), 3, 2)


class MixedMemory(DatatypeCase):
    COUNTS = [1024, 300 * 1024]

    def assert_staged(self, job, calls):
        self.assertEqual(job.of("bcast").calls(), calls)
        self.assertEqual(job.of("bcast").column(MEMORY), {"cuda"})

    @on_gpu
    @for_each(ROUTES)
    def test_blocks_in_two_places(self, ranks, node_size):
        layouts = ["host:device", "device:host", "pinned:managed/pool:host", "device@0:device@1"]
        counts = [1, *self.COUNTS]
        job = self.datatypes("two_places", ranks, node_size, counts=counts, layouts=layouts)
        self.assert_staged(job, len(layouts) * len(counts) * ranks)

    @for_each({"apart": (0,), "that_touch": (1,)})
    def test_elements_in_two_places(self, touching):
        layouts = ["pinned:device", "device:pinned", "device@0:device@1"]
        driver = {"env": {"FAKE_CUDA_ADJACENT": touching}}
        for count in self.COUNTS:
            for layout in layouts:
                options = {"counts": count, "layouts": layout, "touching": touching}
                self.assert_staged(self.datatypes("two_elements", 2, job=driver, **options), 1)
