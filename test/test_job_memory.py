# SPDX-License-Identifier: BSD-3-Clause
"""Very long vectors, and what xhd takes and leaves behind, by the kernel's accounts."""

from harness import GIB, KIB, MIB, unsanitized
from job.cases import END_AT_ONCE, OVER_BOTH, OVER_PML, OVER_SHM, ROUTES, JobCase

SCRATCH_BOUND = 64 * MIB
SHARED_BOUND = 1 * MIB  # for each rank of each communicator in use


class LongVectors(JobCase):
    def sum_of(self, mib, ranks, settings, paths, *words):
        job = self.mpirun(
            ranks, self.job_program("huge", "sum", f"mib={mib}", *words), xhd=settings
        )
        self.assert_paths(job, paths[-1], rank=0)
        return job

    def test_offsets_past_4_gib(self):
        for route, (settings, paths) in ROUTES.items():
            with self.subTest(route):
                job = self.sum_of(4100, 2, settings, paths)
                self.assertEqual([row.bytes for row in job.rows()], [4100 * MIB] * 2)

    def test_offsets_past_4_gib_in_place_in_a_derived_type(self):
        for route, (settings, paths) in ROUTES.items():
            with self.subTest(route):
                self.sum_of(4200, 2, settings, paths, "gaps=1", "in_place=1")

    def check_scratch(self, settings, paths, *words):
        for size in (100 * MIB, GIB):
            with self.subTest(size):
                job = self.sum_of(size // MIB, 3, settings, paths, *words)
                growth = [line["peak"] - line["before"] for line in job.facts("memory")]
                self.assertEqual(len(growth), 3)
                self.assertLessEqual(max(growth), SCRATCH_BOUND + SHARED_BOUND)

    @unsanitized
    def test_scratch_over_shm(self):
        self.check_scratch({}, OVER_SHM)

    @unsanitized
    def test_scratch_over_pml(self):
        self.check_scratch({"node_size": 1}, OVER_PML, "in_place=1")

    @unsanitized
    def test_scratch_over_both(self):
        self.check_scratch({"node_size": 2}, OVER_BOTH)

    @unsanitized
    def test_scratch_for_a_derived_type(self):
        self.check_scratch({"node_size": 2}, OVER_BOTH, "gaps=1")


class ManyCommunicators(JobCase):
    def growth(self, job, ranks):
        """For each resource, the most that a rank gained from each `usage` line to its next."""
        lines = job.facts("usage")
        by_rank = [[line for line in lines if line["rank"] == rank] for rank in range(ranks)]
        return [
            {name: max(own[i + 1][name] - own[i][name] for own in by_rank) for name in lines[0]}
            for i in range(len(by_rank[0]) - 1)
        ]

    def test_only_those_in_use_take_shared_memory(self):
        ranks, count = 4, 10
        words = ["usage", "open", "usage", "short", "long", "usage", f"count={count}"]
        job = self.mpirun(ranks, self.job_program("communicators", *words))
        self.assert_paths(job, *OVER_SHM)
        unused, used = self.growth(job, ranks)
        self.assertEqual(unused["shared"], 0)
        # Each rank maps the shares of all.
        self.assertTrue(0 < used["shared"] <= count * ranks * SHARED_BOUND, used)
        self.assertLess(used["files"], count)

    @unsanitized
    def test_scratch_does_not_grow_with_their_number(self):
        words = ["open", "usage", "long", "usage", "count=24", f"floats={2 * MIB}"]
        job = self.mpirun(3, self.job_program("communicators", *words), xhd={"node_size": 1})
        self.assert_paths(job, OVER_PML[-1])
        self.assertLessEqual(self.growth(job, 3)[0]["private"], SCRATCH_BOUND)

    @unsanitized
    def test_20000_come_and_go_at_flat_cost(self):
        words = ["churn", "usage", *["churn"] * 19, "usage", "rounds=1000"]
        for route, (settings, paths) in ROUTES.items():
            with self.subTest(route):
                job = self.mpirun(2, self.job_program("communicators", *words), xhd=settings)
                self.assert_paths(job, *paths)
                self.assertEqual(job.calls(), 20000)
                (growth,) = self.growth(job, 2)
                # One smallest heap block lost each time would come to 600 KiB.
                self.assertLess(growth["private"], 400 * KIB)
                self.assertLess(growth["mappings"], 10)
                self.assertEqual((growth["shared"], growth["files"]), (0, 0))

    def test_freed_and_unfreed_ones_let_the_job_end_cleanly(self):
        words = ["open", "churn", "short", "long", "open", "count=5", "rounds=200"]
        job = self.mpirun(3, self.job_program("communicators", *words), xhd={"node_size": 2})
        self.assert_paths(job, *OVER_BOTH, rank=0)
        self.assertEqual([line for line in job.stderr.splitlines() if line[:4] != "xhd:"], [])


class OwnShm(JobCase):
    """Jobs in a /dev/shm of 64 MB that holds nothing of Open MPI's own."""

    RANKS = 4

    def run_job(self, *words, check=True):
        mca = {"btl_vader_backing_directory": self.scratch()} | END_AT_ONCE
        command = self.mpirun_command(
            self.RANKS, self.job_program("communicators", *words), mca=mca
        )
        return self.execute([*self.isolating("with-own-shm", "--mount"), *command], check=check)

    def test_nothing_is_left_however_the_job_ends(self):
        for how in ("abort", "sigint", "sigkill"):
            with self.subTest(how):
                job = self.run_job("die", f"by={how}", check=False)
                self.assertNotEqual(job.status, 0)
                self.assertGreater(job.facts("dying")[0]["shm_blocks"], 0)
                self.assertEqual(job.facts("left"), [{"files": 0, "blocks": 0}])

    def assert_ranks_agree(self, job):
        reports = [{row[1:] for row in job.rows(rank)} for rank in range(self.RANKS)]
        self.assertEqual(reports, [reports[0]] * self.RANKS)

    def test_50_live_communicators(self):
        job = self.run_job("open", "short", "long", "count=50")
        self.assertLessEqual(set(OVER_SHM), job.paths())
        self.assert_ranks_agree(job)
        self.assertEqual(job.calls(), 100)
        self.assertEqual(job.facts("left"), [{"files": 0, "blocks": 0}])

    def test_all_ranks_fall_back_when_it_is_nearly_full(self):
        job = self.run_job("fill", "open", "short", "long", "count=50", f"spare={16 * KIB}")
        self.assert_paths(job, *OVER_PML)
        self.assert_ranks_agree(job)
        self.assertIn("/dev/shm", " ".join(job.notes()))

    def test_filling_up_after_set_up_causes_no_bus_error(self):
        # By the time it is full, five have had a long vector, five a short one, and five are new.
        before, after = ("open", "long", "open", "short"), ("open", "short", "long")
        job = self.run_job(*before, "fill", *after, "count=5")
        self.assertEqual(
            {row.path: row.calls for row in job.rows(0)},
            dict(zip(OVER_SHM + OVER_PML, (10 + 10, 5 + 5, 5, 10), strict=True)),
        )
        self.assert_ranks_agree(job)
