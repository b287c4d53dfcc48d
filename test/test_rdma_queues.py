# SPDX-License-Identifier: BSD-3-Clause
"""xgdr's chunk queues on real verbs, used directly (test/rdma/queues.c)."""

from rdma.guest import SHALLOWEST, SMALL_LIMITS, STATS, STOCK, UNASKED, RdmaCase, batch, xgdr


class Queues(RdmaCase):
    def queues(self, scenarios, limits, **job):
        return self.run_program(f"queues {scenarios}", mca=STOCK | UNASKED | xgdr(**limits), **job)

    @batch("flood", "stalled_channel", "on_the_spot", "late_queue")
    def test_smallest_queue_depth(self, scenarios):
        job = self.queues(scenarios, SHALLOWEST | {"chunk_size": "8k"})
        self.assert_counted(job, "waits", "writes")

    @batch("other_lengths", "broken_channel")
    def test_errors(self, scenarios):
        job = self.queues(scenarios, {"chunk_size": "4k"})
        self.assertEqual(job.xgdr_errors(), [], "these are for the user of the queues to print")

    @batch("events", "many_allocations")
    def test_gpudirect(self, scenarios):
        env = STATS | {"FAKE_CUDA_FLUSH": "read"}
        job = self.queues(scenarios, {"chunk_size": "16k"}, cuda=True, env=env)
        self.assert_counted(job, "direct_bytes")
        self.assert_none_counted(job, "staged_bytes")
        self.assertEqual(job.total("fake-cuda", "unsynced_pins"), 0, "pins without SYNC_MEMOPS")
        for shim in job.facts("fake-verbs"):
            self.assertLess(shim["peak_device_registrations"], 100)

    def test_staged_events(self):
        job = self.queues("events", SMALL_LIMITS | {"gpudirect": "off"}, cuda=True)
        self.assert_counted(job, "staged_bytes")
        self.assert_none_counted(job, "direct_bytes", "device_registrations")

    def test_a_missing_event_wait_is_noticed(self):
        env = {"FAKE_CUDA_EAGER_EVENTS": 1}
        job = self.queues("events", {}, cuda=True, env=env, check=False)
        self.assertRegex(job.stderr, "FAILED on rank .* wrong ")
