# SPDX-License-Identifier: BSD-3-Clause
"""Threads, valgrind and a single changed parameter have no effect that a user would not expect."""

import shutil
from xml.etree import ElementTree

from harm.cases import LAYOUTS, LONG, SHORT, HarmCase
from harness import MIB, OVER_UCX, unsanitized
from job.cases import COLD, host_path
from sweeps import for_each


class Threads(HarmCase):
    def test_several_call_collectives_on_comm_self(self):
        self.assert_carried(self.job_and_control(1, "threads_on_self"), "self")


class NotWaiting(HarmCase):
    @for_each({"in_a_node": (None, {}, "shm"), "over_ucx": (1, OVER_UCX, "pml")})
    def test_is_forgiven_as_by_open_mpi(self, node_size, mca, transports):
        job = self.job_and_control(2, "not_waiting", node_size=node_size, mca=mca)
        self.assert_carried(job, transports, "bcast")

    @for_each(LAYOUTS)
    def test_a_late_rank_holds_up_no_first_call_that_can_do_without(self, ranks, node_size, _):
        job = self.job_and_control(ranks, "late_rank", node_size=node_size, timeout=30)
        for name in "bcast", "reduce", "gather", "gatherv", "scatter", "scatterv":
            self.assertEqual([job.of(form).calls() for form in (name, f"i{name}")], [2, 1], name)


class FewTests(HarmCase):
    """A program that computes between its calls of MPI_Test needs no more than under Open MPI."""

    MOST = 4

    def check(self, words, collective, path):
        job = self.job(4, f"few_tests {words}", timeout=60)
        self.assert_paths(job.of(collective), path)
        tests = [line["tests"] for line in job.facts("needed")]
        self.assertEqual(len(tests), 2 * 4)
        self.assertLessEqual(max(tests), self.MOST)

    def test_a_long_broadcast(self):
        self.check(f"bcast {MIB} warm", "ibcast", host_path("single-copy", "shm"))

    def test_the_first_sum_of_a_communicator(self):
        self.check(f"allreduce {SHORT} cold", "iallreduce", COLD)


class OneParameter(HarmCase):
    @for_each({size: (size,) for size in ("4k", "64k", "16m")})
    def test_segment_size_of(self, size):
        words = f"every_collective {SHORT} 100003"
        job = self.job(4, words, node_size=2, xhd={"segment_size": size})
        self.assert_carried(job, "shm+pml")

    def test_device_threshold_leaves_host_buffers_alone(self):
        for node_size in None, 2:
            with self.subTest(node_size):
                words = f"every_collective {SHORT} 500 {LONG}"
                usual, changed = (
                    self.job(4, words, node_size=node_size, xhd=xhd).of(None)
                    for xhd in ({}, {"device_threshold": 0})
                )
                self.assertTrue(usual.rows())
                self.assertCountEqual(changed.rows(), usual.rows())


@unsanitized
class Valgrind(HarmCase):
    @for_each({"in_a_node": (2, None, "shm"), "between_nodes": (3, 2, "shm+pml")})
    def test_reports_nothing_in_xhd(self, ranks, node_size, transports):
        if not shutil.which("valgrind"):
            self.skipTest("install valgrind")
        folder = self.scratch()
        valgrind = ["valgrind", "--xml=yes", f"--xml-file={folder}/%p.xml", "--num-callers=40"]
        job = self.job(ranks, "unwritten_buffers", node_size=node_size, prefix=valgrind)
        self.assert_carried(job, transports)

        logs = [ElementTree.parse(path) for path in folder.glob("*.xml")]
        self.assertEqual(len(logs), ranks)
        # Open MPI has reports of its own. One about the program's buffers may be xhd's doing.
        reports = [
            [error.findtext("what"), *(name.text for name in error.iter("fn"))]
            for log in logs
            for error in log.iter("error")
            if not error.findtext("kind").startswith("Leak")
            and (
                any(path.text.endswith("mca_coll_xhd.so") for path in error.iter("obj"))
                or error.findtext("stack/frame/fn") == "check_and_free"
            )
        ]
        self.assertEqual(reports, [])
