# SPDX-License-Identifier: BSD-3-Clause
"""Host scratch memory: a short call takes little, and an unusual call gives it back."""

from harness import KIB, MIB, Case, unsanitized
from sweeps import for_each


@unsanitized
class Scratch(Case):
    def growth(self, words, **xhd):
        job = self.mpirun(2, [self.program("mpi/scratch"), *words.split()], xhd=xhd)
        return job, max(facts["bytes"] for facts in job.facts("growth"))

    @for_each({"user_op_in_a_node": (1, 2), "sum_between_nodes": (0, 1)})
    def test_pending_short_calls_take_little_with_a(self, user_op, node_size):
        job, growth = self.growth(f"pending user_op={user_op}", node_size=node_size)
        self.assertGreaterEqual(job.of("iallreduce").calls(), 2000)
        self.assertLess(growth, 2000 * 16 * KIB)

    @for_each({"in_a_node": (2,), "between_nodes": (1,)})
    def test_a_huge_element_is_not_kept(self, node_size):
        job, growth = self.growth("huge_element", node_size=node_size)
        self.assertEqual(job.calls(), 1)
        self.assertLess(growth, 64 * MIB)

    def test_what_long_segments_need_is_kept_for_the_next_call(self):
        job, growth = self.growth("huge_element", node_size=1, segment_size="64m")
        self.assertEqual(job.calls(), 1)
        self.assertGreater(growth, 200 * 1000 * 1000)
