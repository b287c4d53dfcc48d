# SPDX-License-Identifier: BSD-3-Clause
"""Faults under xgdr. Each must end in a fallback, or in one message and an MPI error."""

import os

from harness import KIB, MIB, TRANSPORTS, open_mpi_major
from rdma.guest import (
    ALONE,
    REAL_DEVICE,
    SHALLOWEST,
    SMALL_LIMITS,
    STOCK,
    UNASKED,
    RdmaCase,
    batch,
    on_ends,
    path,
    xgdr,
)
from sweeps import SMALL, for_each

IMPATIENT = xgdr(timeout=15, keepalive=1, connect_timeout=2)
OVER_LINKS = SMALL | {"node_size": 1}
FATAL_ROUND, STATUS_AFTER_DEATH = 2, 42  # of test/rdma/faults.c


def failing(calls, victim=1):
    return {victim: {"FAKE_CUDA_FAIL": calls}}


class FaultCase(RdmaCase):
    def sums(self, options="", *, mca=None, **job):
        """xhd on xgdr, with Open MPI's own traffic elsewhere, so the job outlives the fault."""
        mca = UNASKED | xgdr(**SMALL_LIMITS) | (mca or {})
        return self.run_program(f"faults sums {options}", mca=mca, xhd=OVER_LINKS, **job)

    def stream(self, options="", mca=IMPATIENT, **job):
        """Under ob1, where a fault ends the job."""
        job = self.run_program(
            f"faults stream {options}", mca=STOCK | xgdr(**SMALL_LIMITS) | mca, check=False, **job
        )
        self.assertNotEqual(job.status, 0)
        self.assertNotRegex(job.stderr, "FAILED on rank|Signal: ")
        return job

    def first_failures(self, job):
        return [facts["first_failure"] for facts in job.facts("outcome")]

    def assert_said_once(self, job, rank, pattern):
        errors = job.xgdr_errors(rank)
        self.assertEqual(len(errors), 1, f"messages of rank {rank}")
        self.assertRegex(errors[0], pattern)

    def assert_both_failed(self, job):
        rounds = self.first_failures(job)
        self.assertTrue(len(rounds) == 2 and min(rounds) >= 0, f"first failures: {rounds}")


class Peers(FaultCase):
    @for_each({"host": ("",), "device": ("memory=device",), "the_spot": ("count=3",)})
    def test_dead_peer_fails_an_allreduce_on(self, options):
        job = self.sums(f"die=1 {options}", mca=IMPATIENT, cuda="device" in options, check=False)
        self.assertEqual(
            (job.status, self.first_failures(job)), (STATUS_AFTER_DEATH, [FATAL_ROUND])
        )
        self.assert_said_once(job, 0, "lost rank 1")

    @for_each({"short": (1,), "long": (9000,)})
    def test_a_short_allreduce_fails_beside_another(self, surplus):
        job = self.sums(f"count=3 surplus={surplus}")
        self.assertEqual(self.first_failures(job), [FATAL_ROUND] * 2)
        self.assertGreater(min(job.counters("on_the_spot")), 0)
        for rank in 0, 1:
            self.assertEqual(job.xgdr_errors(rank), [])
            self.assertRegex(job.stderr, f"coll/xhd: rank {rank} .*another count")

    def test_dead_peer_ends_a_receive(self):
        self.assert_said_once(self.stream("die=1"), 0, "lost rank 1")

    def test_spawned_job_stays_until_its_messages_are_in(self):
        job = self.run_program(
            "faults orphans", 1, mca=STOCK, cuda=True, env=SHALLOWEST, timeout=30
        )
        self.assert_counted(job, ranks=3)

    def test_link_down_fails_an_allreduce(self):
        self.cable(5)
        job = self.sums("cut=wire6", mca=IMPATIENT, rank_env=on_ends(5))
        self.assert_both_failed(job)
        self.assert_loss_is_named(job)

    def test_link_down_ends_a_send(self):
        self.cable(7)
        job = self.stream("cut=wire8", rank_env=on_ends(7))
        self.assertRegex("\n".join(job.xgdr_errors()), "went down|lost rank")

    def outage(self):
        self.cable(11)
        job = self.run_program("faults outage cut=wire12", mca=STOCK, rank_env=on_ends(11))
        self.assert_counted(job, "reads")
        return job

    def test_a_link_that_is_down_while_nothing_is_sent_does_no_harm(self):
        self.assert_none_counted(self.outage(), "probes")

    def test_buffers_that_are_no_longer_used_are_unpinned(self):
        ranks = self.outage().facts("pinned")
        self.assertEqual(len(ranks), 2)
        for pinned in ranks:
            self.assertGreaterEqual(pinned["before"], 4 * MIB)
            self.assertLess(pinned["after"], MIB)

    def test_a_delivered_message_outlives_its_sender(self):
        job = {"mca": UNASKED | IMPATIENT, "xhd": {"node_size": 1}, "check": False}
        job = self.run_program("faults last_message", **job)
        self.assertNotIn("FAILED on rank", job.stderr)
        self.assertEqual(job.status, STATUS_AFTER_DEATH)
        self.assert_said_once(job, 0, "lost rank 1")

    if open_mpi_major() >= 5:

        def test_under_ulfm_the_others_outlive_a_lost_peer(self):
            job = {"mca": STOCK | IMPATIENT, "options": ["--with-ft", "ulfm"], "check": False}
            job = self.run_program("faults survivors", 3, **job)
            self.assertEqual(sorted(facts["rank"] for facts in job.facts("survived")), [0, 1])
            self.assert_said_once(job, 0, "lost rank 2")

    def test_no_route_names_both_gids(self):
        self.cable(9)
        ends = {0: {"OMPI_MCA_btl_xgdr_devices": "rxe0"}, 1: on_ends(9)[1]}
        message = self.stream(mca=xgdr(connect_timeout=1), rank_env=ends).xgdr_errors()[0]
        for address in "192.0.2.1", "198.51.100.138":
            self.assertIn(f"GID 1 (::ffff:{address})", message)

    def test_malformed_message_fails_an_allreduce(self):
        job = self.sums(cuda=True, rank_env=failing("whole_message:30"))
        self.assert_both_failed(job)
        self.assert_said_once(job, 0, "rank 1.*broke the protocol")


class Verbs(FaultCase):
    def test_failure_of_a_queue_pair_fails_the_probe(self):
        job = self.sums(mca=IMPATIENT, cuda=True, rank_env=failing("ibv_create_qp:2"))
        self.assertEqual(self.first_failures(job), [0, 0])
        self.assertEqual(len(job.errors()), 2)
        self.assertRegex(job.errors()[0], "coll_xhd_link is xgdr, which rank . cannot use")

    def test_failure_of_a_full_queue(self):
        job = self.sums(mca=IMPATIENT, cuda=True, rank_env=failing("ibv_post_send:60"))
        self.assert_both_failed(job)
        self.assert_said_once(job, 1, "rank 0.*ibv_post_send")

    def test_a_queue_pair_that_cannot_even_be_stopped(self):
        faults = {1: {"FAKE_CUDA_FAIL": "ibv_post_send:60", "FAKE_VERBS_FAIL_ONCE": "stop_qp:1"}}
        job = self.sums(mca=IMPATIENT, cuda=True, rank_env=faults)
        self.assert_both_failed(job)
        self.assert_said_once(job, 1, "lost rank 0.*has failed: ibv_modify_qp")

    def test_a_receive_buffer_that_is_refused_in_mid_run(self):
        job = self.sums(cuda=True, rank_env=failing("ibv_post_srq_recv:150"))
        self.assert_both_failed(job)
        self.assert_said_once(job, 1, "lost rank 0.*ibv_post_srq_recv")

    def test_staging_needs_no_registration_after_set_up(self):
        """A rail makes three, and its chunk queues four."""
        job = self.sums(cuda=True, rank_env=failing("ibv_reg_mr:8"))
        self.assertEqual(self.first_failures(job), [-1, -1])
        self.assertEqual(job.column(TRANSPORTS, 1) - {"xgdr"}, {"xgdr-staged"})

    def test_no_room_for_a_stage_leaves_xhd_the_pml(self):
        job = self.sums(mca={"coll_xhd_link": "auto"}, cuda=True, rank_env=failing("ibv_reg_mr:7"))
        self.assertEqual(self.first_failures(job), [-1, -1])
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertRegex(job.notes(0, of_link=True)[0], "rank 1.*ibv_reg_mr")

    def test_failed_device_registration_falls_back_to_staging(self):
        faults = failing("ibv_reg_dmabuf_mr:3")
        job = self.sums("memory=device", cuda=True, rank_env=faults)
        self.assertEqual(self.first_failures(job), [-1, -1])
        self.assertIn("dma-buf", job.xgdr_notes(1))
        self.assert_took(job, path(2, 1, "cuda", "long", True, "xgdr-staged"), rank=1)


class Cuda(FaultCase):
    @for_each(
        {
            "event": ("cuEventQuery:150", {}),
            "flush": ("cuFlushGPUDirectRDMAWrites:30", {"FAKE_CUDA_FLUSH": "driver"}),
            "staging_copy": ("cuMemcpyAsync:70", {"FAKE_CUDA_GPUDIRECT": "none"}),
        }
    )
    def test_failed(self, calls, env):
        job = self.sums("memory=device", cuda=True, env=env, rank_env=failing(calls))
        self.assert_both_failed(job)
        self.assertRegex(job.stderr, rf"(btl/xgdr|coll/xhd): rank 1 .*{calls.split(':')[0]}")
        self.assertRegex(job.stderr, "coll/xhd: rank 0 .*rank 1")

    def test_a_rank_that_fails_after_its_last_transfer_and_calls_no_more(self):
        # The call's first copy brings the input to the host, and its second takes the result back.
        job = {"mca": UNASKED, "xhd": {"node_size": 1}, "rank_env": failing("cuMemcpyAsync:2")}
        job = self.run_program("faults sums memory=device", cuda=True, timeout=30, **job)
        self.assert_both_failed(job)
        self.assertRegex(job.stderr, "coll/xhd: rank 0 .*rank 1")


class LockedMemory(FaultCase):
    """As an ordinary user, who keeps only the right to read the build wherever it is."""

    def limited(self, limit, words, mca, cuda=False, **job):
        command = ["prlimit", f"--memlock={limit}"]
        if not REAL_DEVICE or os.geteuid() == 0:
            command += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
            command += ["--securebits=+no_setuid_fixup", "--bounding-set=-ipc_lock"]
            command += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        program, *arguments = words.split()
        command += self.mpirun_command(
            2, [self.program(program), *arguments], mca=mca, xhd={"node_size": 1}, cuda=cuda
        )
        return self.execute(command, **job)

    def test_64_kib_leaves_xhd_the_pml(self):
        mca = UNASKED | {"coll_xhd_link": "auto"}
        job = self.limited(64 * KIB, "mpi/sums rank_sums counts=1,50000", mca)
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertRegex(job.notes(0, of_link=True)[0], "locked-memory limit.* 64 KiB")

    def test_64_kib_is_named_when_xgdr_is_alone(self):
        job = self.limited(64 * KIB, "rdma/messages sizes", STOCK, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.xgdr_errors()[0], "locked-memory limit.* 64 KiB")

    def three_rails(self):
        """Their receive buffers take up 6 MiB."""
        self.cable(11)
        return xgdr(devices="rxe0,rxe11,rxe12", max_rails=3)

    @batch("little_device_room", "little_room")
    def test_8_mib_on_three_rails(self, scenarios):
        mca = STOCK | UNASKED | self.three_rails()
        job = self.limited(8 * MIB, f"rdma/queues {scenarios}", mca, cuda=True)
        self.assert_counted(job, "staged_bytes")
        self.assertEqual(len(job.rails(0)), 3)
        self.assertEqual(sum(int(rail["bytes"]) > 0 for rail in job.rails(0).values()), 1)
        self.assertIn("not striped", job.xgdr_notes(0))

    def test_8_mib_carries_a_longer_message(self):
        mca = STOCK | ({} if REAL_DEVICE else self.three_rails())
        job = self.limited(8 * MIB, f"rdma/messages sizes sizes=100,{9 * MIB}", mca)
        self.assert_counted(job)
        self.assertGreater(min(job.counters("copied_bytes")), 4 * MIB)

    def test_8_mib_carries_a_longer_allreduce(self):
        job = self.limited(8 * MIB, f"mpi/long_sum sum counts={9 * MIB // 4} in_place=1", ALONE)
        self.assert_counted(job)
        self.assertLessEqual(job.column(TRANSPORTS), {"xgdr", "xgdr-staged"})
        self.assert_calls(job, 2, 1)
