# SPDX-License-Identifier: BSD-3-Clause
"""Threads, valgrind and a single changed parameter have no effect that a user would not expect."""

import shutil
from xml.etree import ElementTree

from harm.cases import LONG, SHORT, HarmCase
from harness import OVER_UCX, unsanitized
from sweeps import for_each


class Threads(HarmCase):
    def test_several_call_collectives_on_comm_self(self):
        self.assert_carried(self.job_and_control(1, "threads_on_self"), "self")


class NotWaiting(HarmCase):
    @for_each({"in_a_node": (None, {}, "shm"), "over_ucx": (1, OVER_UCX, "pml")})
    def test_is_forgiven_as_by_open_mpi(self, node_size, mca, transports):
        job = self.job_and_control(2, "not_waiting", node_size=node_size, mca=mca)
        self.assert_carried(job, transports, "bcast")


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
