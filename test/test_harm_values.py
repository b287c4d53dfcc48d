# SPDX-License-Identifier: BSD-3-Clause
"""Programs that break MPI's rules get right values or errors, and never wrong values."""

from harm.cases import LAYOUTS, HarmCase
from harness import OVER_TCP, OVER_UCX
from sweeps import for_each

MANY_LAYOUTS = LAYOUTS | {"5_nodes": (5, 1, "pml"), "nodes_of_3_and_2": (5, 3, "shm+pml")}


class DifferingArguments(HarmCase):
    def check(self, kind, ranks, node_size, transports, ages=("cold", "warm"), mca=None):
        for age in ages:
            with self.subTest(age):
                words = f"differing_arguments {kind} {age}"
                job = self.job(ranks, words, node_size=node_size, mca=mca)
                self.assert_carried(job, transports)
                self.assertTrue(job.errors(), "no message says what went wrong")

    @for_each(MANY_LAYOUTS)
    def test_counts(self, *layout):
        self.check("counts", *layout)

    @for_each({"tcp": (OVER_TCP,), "ucx": (OVER_UCX,)})
    def test_counts_reach_no_guard_page_over(self, mca):
        self.check("counts", 3, 1, "pml", ages=["warm"], mca=mca)

    @for_each(LAYOUTS)
    def test_ops(self, *layout):
        self.check("ops", *layout)

    @for_each(LAYOUTS)
    def test_roots(self, *layout):
        self.check("roots", *layout)

    @for_each(MANY_LAYOUTS)
    def test_collectives(self, *layout):
        self.check("collectives", *layout)

    def test_ranks_of_a_node_that_wait_for_each_other(self):
        for ranks in 2, 3:
            self.check("deadlocks", ranks, None, "shm", ages=["warm"])

    def test_a_fatal_error_ends_the_job_though_the_odd_rank_has_left(self):
        job = self.job(
            3, "differing_arguments last_call warm", node_size=1, check=False, timeout=30
        )
        self.assertNotEqual(job.status, 0)
        self.assertIn("does not match rank 2", job.stderr)


class UnequalBlocks(HarmCase):
    NAMES = "gatherv", "scatterv", "alltoallv", "alltoallw"

    @for_each(LAYOUTS)
    def test_a_receive_that_is_too_long_keeps_the_rest(self, ranks, node_size, transports):
        job = self.job(ranks, "unequal_blocks longer", node_size=node_size)
        self.assertEqual(job.errors(), [])
        for name in self.NAMES:
            self.assert_carried(job, transports, name)

    @for_each(
        {name: (*layout, {}) for name, layout in LAYOUTS.items()} | {"tcp": (3, 1, "pml", OVER_TCP)}
    )
    def test_a_receive_that_is_too_short_is_an_error(self, ranks, node_size, transports, mca):
        job = self.job(ranks, "unequal_blocks shorter", node_size=node_size, mca=mca)
        self.assert_carried(job, transports)
        self.assertGreaterEqual(len(job.errors()), job.stdout.count("which has room for"))

    @for_each(LAYOUTS)
    def test_a_short_block_of_an_allgatherv_ends_in_zeroes(self, ranks, node_size, transports):
        job = self.job(ranks, "short_allgatherv", node_size=node_size)
        self.assert_carried(job, transports, "allgatherv")


class ForbiddenCalls(HarmCase):
    @for_each(LAYOUTS)
    def test_allgather_that_one_rank_cannot_make(self, ranks, node_size, transports):
        job = self.job(ranks, "refused_allgather", node_size=node_size)
        self.assert_carried(job, transports)
        self.assertIn("Allgather", "".join(job.errors()))

    @for_each(LAYOUTS)
    def test_allgather_from_its_receive_buffer(self, ranks, node_size, transports):
        run = self.job_and_control if ranks > 2 else self.job  # Open MPI gets it wrong for 2 ranks
        job = run(ranks, "aliased_allgather", node_size=node_size)
        self.assert_carried(job, transports, "allgather")


class UserOps(HarmCase):
    @for_each(LAYOUTS)
    def test_a_non_commutative_one_gets_whole_records(self, ranks, node_size, _):
        job = self.job_and_control(ranks, "op_on_records", node_size=node_size)
        reducing = {"allreduce", "iallreduce", "allreduce_init", "reduce", "ireduce"}
        reducing |= {"reduce_scatter", "reduce_scatter_block"}
        self.assertLessEqual(reducing, {row.collective for row in job.of(None).rows()})
