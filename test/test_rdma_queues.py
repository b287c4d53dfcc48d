# SPDX-License-Identifier: BSD-3-Clause
"""xgdr's chunk queues on real verbs, used directly (test/rdma/queues.c)."""

from rdma.guest import (
    SHALLOWEST,
    SHORT_WRITES,
    SMALL_LIMITS,
    STATS,
    STOCK,
    UNASKED,
    RdmaCase,
    batch,
    xgdr,
)


class Queues(RdmaCase):
    def queues(self, scenarios, limits, **job):
        return self.run_program(f"queues {scenarios}", mca=STOCK | UNASKED | xgdr(**limits), **job)

    @batch("flood", "stalled_channel", "on_the_spot", "late_queue")
    def test_smallest_queue_depth(self, scenarios):
        job = self.queues(
            scenarios, {}, cuda=True, env=SHALLOWEST | {"FAKE_VERBS_MAX_MSG_SZ": 8192}
        )
        self.assert_counted(job, "waits", "writes")

    @batch("other_lengths", "broken_channel")
    def test_errors(self, scenarios):
        job = self.queues(scenarios, {}, cuda=True, env=SHORT_WRITES)
        self.assertEqual(job.xgdr_errors(), [], "these are for the user of the queues to print")

    @batch("events", "many_allocations")
    def test_gpudirect(self, scenarios):
        env = STATS | {"FAKE_CUDA_FLUSH": "read", "FAKE_VERBS_MAX_MSG_SZ": 16384}
        job = self.queues(scenarios, {}, cuda=True, env=env)
        self.assert_counted(job, "direct_bytes")
        self.assert_none_counted(job, "staged_bytes")
        self.assertEqual(job.total("fake-cuda", "unsynced_pins"), 0, "pins without SYNC_MEMOPS")
        for shim in job.facts("fake-verbs"):
            self.assertLess(shim["peak_device_registrations"], 100)

    @batch("events", "staging_on_many_queues")
    def test_staged(self, scenarios):
        job = self.queues(
            scenarios, SMALL_LIMITS | {"gpudirect": "off"}, cuda=True, env=SHORT_WRITES
        )
        self.assert_counted(job, "staged_bytes")
        self.assert_none_counted(job, "direct_bytes", "device_registrations")

    def test_a_probe_that_fails_is_quiet(self):
        job = self.queues("failed_probe", {}, cuda=True, env={"FAKE_CUDA_FAIL": "ibv_create_qp:2"})
        self.assertEqual(job.xgdr_errors(), [])

    def test_a_missing_event_wait_is_noticed(self):
        env = {"FAKE_CUDA_EAGER_EVENTS": 1}
        job = self.queues("events", {}, cuda=True, env=env, check=False)
        self.assertRegex(job.stderr, "FAILED on rank .* wrong ")
