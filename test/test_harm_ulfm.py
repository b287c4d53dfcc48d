# SPDX-License-Identifier: BSD-3-Clause
"""Under Open MPI 5's fault tolerance, ranks are killed and communicators revoked during calls."""

from collections import Counter

from harm.cases import HarmCase
from harness import SEED, needs, open_mpi_major
from sweeps import for_each

KILLS_IN_A_JOB = 10

# After a rank has died, Open MPI 5.0.7's TCP transport takes live ranks for dead, so the jobs send
# through shared memory. Open MPI's own single copy is off, so that a kill in one is one in xhd's.
ULFM = {"options": ["--with-ft", "ulfm"], "mca": {"smsc": "^cma"}}

# The most ranks that xhd takes for one node, the jobs, and what carries an allreduce.
LAYOUTS = {
    "in_a_node": (None, 8, "shm"),
    "between_nodes": (1, 6, "pml"),
    "nodes_of_2": (2, 6, "shm+pml"),
}


# In 6.0.0rc2, btl/sm now and then crashes after a rank is killed.
@needs(lambda: open_mpi_major() == 5)
class FaultTolerance(HarmCase):
    def recover(self, ranks, words, node_size, transports, left):
        job = self.job(ranks, f"fault_tolerance {words}", node_size=node_size, **ULFM)
        self.assertEqual(job.facts("recovered"), [{"ranks": left}] * left)
        self.assertNotIn("(null)", job.stderr)
        self.assert_carried(job, transports)
        return job

    def test_open_mpi_recovers_without_xhd(self):
        job = self.job(5, f"fault_tolerance kill {SEED} 3 simple", stock=True, **ULFM)
        self.assertEqual(job.facts("recovered"), [{"ranks": 2}] * 2)

    @for_each(LAYOUTS)
    def test_survivors_recover_from_kills(self, node_size, jobs, transports):
        points = Counter()
        for seed in range(100 * SEED, 100 * SEED + jobs):
            words = f"kill {seed + 20 * (node_size or 0)} {KILLS_IN_A_JOB}"
            job = self.recover(KILLS_IN_A_JOB + 2, words, node_size, transports, left=2)
            # Each shrunk communicator makes two sums.
            self.assertGreaterEqual(job.calls(), 2 * KILLS_IN_A_JOB)
            for line in job.facts("killed"):
                points.update(line)
        self.assertEqual(points.total(), jobs * KILLS_IN_A_JOB)
        self.assertLessEqual({"between_calls", "waiting", "in_buffer"}, set(points))
        if node_size != 1:
            self.assertLessEqual({"set_up", "single_copy"}, set(points))

    @for_each(LAYOUTS)
    def test_calls_end_when_revoked(self, node_size, _, transports):
        job = self.recover(4, f"revoke {SEED} 60", node_size, transports, left=4)
        self.assertGreaterEqual(job.calls(), 2 * 60)
