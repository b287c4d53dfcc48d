# SPDX-License-Identifier: BSD-3-Clause
"""Very long vectors, and what xhd takes and leaves behind, by the kernel's accounts."""

from harness import GIB, KIB, MIB, WARM, unsanitized
from job.cases import OVER_BOTH, OVER_PML, OVER_SHM, ROUTES, JobCase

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
    settings = WARM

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


class FullDevShm(JobCase):
    def test_xhd_needs_no_room_there(self):
        """Open MPI's own files lie elsewhere, since it would not survive a full /dev/shm."""
        words = ["open", "long", "fill", "open", "short", "long", "count=5"]
        mca = {"btl_vader_backing_directory": self.scratch()}
        program = self.job_program("communicators", *words)
        command = self.mpirun_command(4, program, xhd=WARM, mca=mca)
        job = self.execute([*self.isolating("with-own-shm", "--mount"), *command])
        self.assertEqual(sum(row.calls for row in job.rows(0) if row.path == OVER_SHM[1]), 15)
        self.assertEqual(job.notes(), [])
