# SPDX-License-Identifier: BSD-3-Clause
"""Time is linear in the number of pending requests, and memory is flat in the number of calls."""

import os

from harm.cases import HarmCase
from harness import MIB, OVER_TCP, unsanitized
from sweeps import for_each

PLACES = {"in_a_node": (None,), "between_nodes": (1,)}


@unsanitized
class ManyRequests(HarmCase):
    """Quadratic work makes the requests a hundred times dearer all at once than one at a time.

    The ranks share one core and yield when idle, so processor time is work, on a busy machine too.
    """

    def check(self, kind, requests, node_size, collective):
        one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
        job = self.job(2, f"many_requests {kind} {requests}", node_size=node_size, prefix=one_core)
        self.assertGreaterEqual(job.of(collective).calls(), 2 * requests)
        times = job.facts("microseconds")
        in_turn, at_once = (sum(t[way] for t in times) for way in ("one_at_a_time", "all_at_once"))
        self.assertLess(at_once, 10 * in_turn)

    @for_each(PLACES)
    def test_4000_communicators_with_a_late_peer(self, node_size):
        self.check("communicators", 4000, node_size, "iallreduce")

    @for_each(PLACES)
    def test_10000_persistent_requests(self, node_size):
        for order in "persistent", "reversed", "shuffled":
            with self.subTest(order):
                self.check(order, 10000, node_size, "allreduce_init")


@unsanitized
class SlowRank(HarmCase):
    @for_each(
        {
            f"{collective}_{name}": (collective, *layout)
            for collective in ("bcast", "reduce")
            for name, layout in {"2_nodes": (2, 1), "2_nodes_of_2": (4, 2)}.items()
        }
    )
    def test_stores_little_of_a_loop_of(self, collective, ranks, node_size):
        for calls, count in (30000, 1), (6000, 1000):
            with self.subTest(count):
                job = self.job(
                    ranks, f"slow_rank {collective} {calls} {count}", node_size=node_size
                )
                self.assertGreaterEqual(job.of(collective).calls(), calls)
                self.assertLess(max(line["bytes"] for line in job.facts("grown")), 8 * MIB)

    def test_the_senders_of_gathers_are_16_mib_ahead_at_most(self):
        """Over TCP, each block leaves without waiting for the root. With fewer ranks, the limit for
        each sender would come first."""
        ranks, calls, count = 24, 30, 15_000
        job = self.job(ranks, f"gathers_ahead {calls} {count}", node_size=1, mca=OVER_TCP)
        self.assertEqual(job.of("gather").calls(), calls)
        ahead = [line["calls"] for line in job.facts("ahead")]
        self.assertEqual(len(ahead), ranks - 1)
        self.assertLessEqual(max(ahead), 16 * MIB // (ranks * 4 * count) + 1)
