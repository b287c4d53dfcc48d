# SPDX-License-Identifier: BSD-3-Clause
"""Jobs that Open MPI runs within tight limits run under xhd too, which keeps to its budgets."""

import random

from harm.cases import LAYOUTS, LONG, SHORT, HarmCase
from harness import GIB, KIB, MIB, OVER_TCP, SEED, TRANSPORTS, WARM, unsanitized
from sweeps import for_each

SHARED_BYTES_PER_RANK = 32 * MIB
SEGMENTS_PER_NODE = 1024
SHARE_OF_ADDRESS_SPACE = 32


class SharedMemory(HarmCase):
    settings = WARM  # as if each communicator had made many calls

    def assert_ranks_agree(self, job, ranks):
        reports = [{row[1:] for row in job.rows(rank)} for rank in range(ranks)]
        self.assertEqual(reports, [reports[0]] * ranks)

    def check_small_dev_shm(self, ranks, communicators):
        words = f"many_communicators {communicators} sum={SHORT} sum={LONG} messages usage"
        job = self.job_and_control(ranks, words, dev_shm=64 * MIB, timeout=300)
        self.assertEqual(job.column(TRANSPORTS) - {"pml"}, {"shm"})
        self.assertLess(job.facts("usage")[0]["dev_shm"], 32 * MIB)

    def test_dev_shm_of_64_mb_with_10_communicators(self):
        self.check_small_dev_shm(8, 10)

    @unsanitized
    def test_dev_shm_of_64_mb_with_64_ranks(self):
        self.check_small_dev_shm(64, 1)

    @for_each({"one_node": (2, None), "two_groups": (4, 2)})
    def test_2000_communicators_keep_to_the_budget(self, ranks, node_size):
        words = f"many_communicators 2000 usage sum={LONG} usage"
        job = self.job(ranks, words, node_size=node_size, dev_shm=GIB)
        before, *_, after = sorted(job.facts("usage"), key=lambda usage: usage["bytes"])
        self.assertTrue(0 < after["segments"] <= SEGMENTS_PER_NODE, after)
        self.assertLessEqual(after["bytes"], ranks * SHARED_BYTES_PER_RANK)
        self.assertEqual(after["not_private"], 0)
        self.assertLess(abs(after["dev_shm"] - before["dev_shm"]), ranks * 4 * MIB)
        self.assertEqual(job.column(TRANSPORTS), {"shm+pml" if node_size else "shm", "pml"})
        self.assert_ranks_agree(job, ranks)
        self.assertIn("budget", " ".join(job.notes(0)))
        self.assertEqual(job.facts("left"), [{"segments": 0}])

    def test_freed_communicators_return_their_share(self):
        def in_shared_memory(steps):
            job = self.job(2, f"many_communicators 1100 {steps}", dev_shm=GIB)
            self.assertIn("budget", " ".join(job.notes(0)))
            return sum(row.calls for row in job.rows(0) if " shm " in row.path)

        once = in_shared_memory(f"sum={LONG}")
        self.assertGreater(in_shared_memory(f"sum={LONG} renew sum={LONG}"), 1.9 * once)

    def test_nothing_is_left_however_the_job_ends(self):
        for end in "abort", "kill", "interrupt":
            with self.subTest(end):
                words = f"many_communicators 5 sum={LONG} usage {end}"
                job = self.job(3, words, dev_shm=64 * MIB, check=False)
                self.assertNotEqual(job.status, 0)
                self.assertGreater(job.facts("usage")[0]["segments"], 0)
                self.assertEqual(job.facts("left"), [{"segments": 0}])

    def test_ranks_in_user_and_pid_namespaces_of_their_own_share_it(self):
        unshare = self.isolating("", "--pid", "--fork", "--kill-child", "--mount-proc")[:-1]
        for ranks in 2, 3:
            with self.subTest(ranks):
                words = f"every_collective {LONG} {SHORT} 50000"
                job = self.job_and_control(ranks, words, prefix=unshare, mca=OVER_TCP)
                for collective in "allreduce", "bcast", "allgather":
                    self.assertEqual(job.of(collective).column(TRANSPORTS), {"shm"}, collective)


class ResourceLimits(HarmCase):
    """The limits hold for the ranks, and not for mpirun."""

    @for_each({"in_a_node": (2, None), "between_nodes": (2, 1)})
    def test_open_files(self, ranks, node_size):
        words = f"many_communicators 1000 pending={LONG}"
        limit = ["prlimit", "--nofile=256"]
        job = self.job_and_control(ranks, words, node_size=node_size, prefix=limit, xhd=WARM)
        self.assertGreaterEqual(job.of("iallreduce").calls(), 1000)

    @unsanitized
    @for_each({"in_a_node": (2, None), "between_nodes": (2, 1)})
    def test_address_space(self, ranks, node_size):
        limit = 2_000_000 * KIB
        words = f"many_communicators 2000 sum=1 pending=1 sum={LONG} usage"
        prefix = ["prlimit", f"--as={limit}"]
        settings = {"cold_calls": 2}  # so that the long sums set up
        job = self.job_and_control(ranks, words, node_size=node_size, prefix=prefix, xhd=settings)
        self.assertGreaterEqual(job.of("iallreduce").calls(), 2000)
        for usage in job.facts("usage"):
            self.assertLessEqual(usage["mapped"], limit // SHARE_OF_ADDRESS_SPACE)

    def test_file_size(self):
        words = f"every_collective 1 {LONG}"
        limit = ["prlimit", f"--fsize={100 * KIB}"]
        self.assert_carried(self.job_and_control(4, words, prefix=limit, mca=OVER_TCP), "shm")

    @unsanitized
    @for_each({f"{ranks}_in_a_node": (ranks, None) for ranks in range(2, 6)} | {"nodes": (5, 2)})
    def test_a_short_call_needs_little_stack(self, ranks, node_size):
        job = self.job(ranks, "small_stack", node_size=node_size)
        self.assertIn("pml", job.column(TRANSPORTS))
        self.assert_carried(job, "shm+pml" if node_size else "shm")
        used = [line["bytes"] for line in job.facts("stack")]
        self.assertEqual(len(used), ranks)
        self.assertLess(max(used), 8 * KIB)


@unsanitized
class RandomPrograms(HarmCase):
    """Each program first runs without xhd or limits, and its limits lie just above what it took."""

    STEPS = 150

    def check(self, seed):
        choose = random.Random(seed)
        ranks, node_size, _ = choose.choice([*LAYOUTS.values(), (5, 2, None), (3, None, None)])
        words = f"random_program {seed} {self.STEPS}"
        over_tcp = choose.random() < 0.5
        # Otherwise each thread briefly maps 128 MiB, which would be that much room for xhd.
        setting = {"env": {"MALLOC_ARENA_MAX": 1}, "mca": OVER_TCP if over_tcp else {}}

        needs = self.job(ranks, words, stock=True, **setting).facts("most")
        address_space = max(need["address_space"] for need in needs)
        setting["prefix"] = [
            "prlimit",
            f"--as={address_space + choose.randint(16, 64) * MIB}",
            f"--nofile={max(need['files'] for need in needs) + choose.randint(4, 16)}",
            f"--stack={choose.randint(192, 8192) * KIB}",
            # Open MPI's own shared memory is files of up to 16 MiB.
            f"--fsize={choose.randint(1, 100) * KIB + (0 if over_tcp else 17 * MIB)}",
        ]
        setting["dev_shm"] = choose.randint(1, 8) * MIB + (0 if over_tcp else 24 * MIB)
        if self.job(ranks, words, stock=True, check=False, **setting).status != 0:
            return False

        sloppy = choose.choice(["", "sloppy"])
        job = self.job(ranks, f"{words} {sloppy}", node_size=node_size, **setting)
        self.assertGreater(job.of(None).calls(), self.STEPS / 2)
        self.assertEqual(bool(job.errors()), bool(sloppy))
        return True

    @for_each({str(batch): (batch,) for batch in range(3)})
    def test_xhd_finishes_wherever_open_mpi_does(self, batch):
        seeds = [100 * SEED + 10 * batch + i for i in range(4)]
        self.assertGreaterEqual(sum(map(self.check, seeds)), 2, "programs that Open MPI finished")
