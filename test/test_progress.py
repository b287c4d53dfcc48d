# SPDX-License-Identifier: BSD-3-Clause
"""The progress thread. test_threads.py has it under ThreadSanitizer, and test_soak.py for long."""

import os

from harm.cases import HarmCase
from harness import NOT_DIRECT, OVER_TCP, TRANSPORTS, on_gpu
from operations import WITH_REQUEST, OperationCase
from rdma.guest import UNASKED, RdmaCase
from sweeps import SMALL, for_each

# Of the 18 calls in a round, the first may end within its start and the last in the wait.
PER_ROUND = 16
MULTIPLE = {"OMPI_MPI_THREAD_LEVEL": 3}
NOTE = "the progress thread is not used"


class ProgressCase(HarmCase):
    def scenario(self, ranks, words, **keywords):
        return self.job(ranks, f"in_background {words}", **keywords)

    def assert_in_background(self, job, ranks, transports):
        for rank in range(ranks):
            self.assertGreaterEqual(job.background_calls(rank), 2 * PER_ROUND)
        self.assertEqual([name for name in WITH_REQUEST if not job.of(name).rows()], [])
        self.assert_carried(job, transports, "iallreduce")
        self.assert_carried(job, transports, "allreduce_init")
        self.assertNotIn(NOTE, job.stderr)


class OutsideMpi(ProgressCase):
    @for_each({"2_ranks": (2, ""), "5_ranks": (5, ""), "thread_multiple": (3, "multiple")})
    def test_every_collective_in_a_node(self, ranks, level):
        self.assert_in_background(self.scenario(ranks, f"every_collective {level}"), ranks, "shm")

    @for_each({"3_nodes": (3, 1, "pml"), "2_nodes_of_2": (4, 2, "shm+pml")})
    def test_an_unchanged_program_over_the_pml(self, ranks, node_size, transports):
        job = self.scenario(
            ranks, "every_collective", node_size=node_size, mca=OVER_TCP, env=MULTIPLE
        )
        self.assert_in_background(job, ranks, transports)

    def test_the_first_call_sets_up_under_thread_multiple(self):
        self.assert_carried(self.scenario(3, "first_call multiple"), "shm", "iallreduce")

    def test_after_calls_that_were_waited_for_at_once(self):
        self.assert_carried(self.scenario(2, "changing_habits"), "shm", "iallreduce")

    def test_a_short_call_if_asked(self):
        job = self.scenario(3, "short_call", xhd={"progress": "Thread"})
        self.assert_carried(job, "shm", "iallreduce")

    def test_across_a_fork(self):
        self.assert_carried(self.scenario(2, "forking"), "shm", "iallreduce")

    @for_each(
        {"on_the_host": ("user_op", False), "in_the_program_s_context": ("cuda_context", True)}
    )
    def test_a_user_op_under_thread_multiple(self, scenario, cuda):
        job = self.scenario(2, f"{scenario} multiple", cuda=cuda)
        self.assertGreater(sum(rank["calls_elsewhere"] for rank in job.facts("op")), 0)


class InMpiOnly(ProgressCase):
    def test_off(self):
        job = self.scenario(2, "brief_absence", xhd={"progress": "off"})
        self.assert_carried(job, "shm", "iallreduce")
        self.assertEqual(job.background_calls(), 0)

    def test_the_pml_below_thread_multiple(self):
        job = self.scenario(3, "brief_absence", node_size=1, mca=OVER_TCP)
        self.assert_carried(job, "pml", "iallreduce")
        self.assertEqual(job.background_calls(), 0)
        self.assertRegex(job.stderr, f"{NOTE} over the PML .*OMPI_MPI_THREAD_LEVEL=3")

    def test_a_user_op_below_thread_multiple(self):
        job = self.scenario(2, "user_op")
        self.assertEqual(job.facts("op"), [{"calls_elsewhere": 0}] * 2)
        self.assertIn(f"{NOTE} with a user op", job.stderr)

    def test_blocking_and_short_calls_make_no_thread(self):
        self.assert_carried(self.scenario(2, "no_thread"), "shm", "iallreduce")


class Manners(ProgressCase):
    def test_it_blocks_signals_sleeps_and_leaves_a_pinned_thread_s_core(self):
        cpus = len(os.sched_getaffinity(0))
        job = self.scenario(2, "manners")
        self.assertEqual(job.facts("cpus"), [{"rank": cpus, "thread": cpus}] * 2)

    @for_each({"core": ("core",), "socket": ("socket",)})
    def test_it_keeps_to_the_launcher_s_binding(self, unit):
        """OpenMP may pin the program before MPI_Init, and then all of its threads are pinned."""
        script = 'echo "given: cpus=$(nproc)"; cpus=$(taskset -pc $$); '
        script += 'exec taskset -c "${cpus##*[ ,-]}" "$@"'
        words = self.command(1, "in_background manners", prefix=["sh", "-c", script, "sh"])
        words[words.index("--bind-to") + 1] = unit
        job = self.execute(words, env={"OMPI_MCA_coll_xhd_progress": "thread"})
        (given,) = job.facts("given")
        self.assertEqual(job.facts("cpus"), [{"rank": 1, "thread": given["cpus"]}])


class Errors(ProgressCase):
    def test_time_outside_mpi_is_no_timeout(self):
        job = self.scenario(2, "late_peer", xhd={"timeout": "3s", "timeout_action": "fail"})
        self.assert_carried(job, "shm", "iallreduce")
        self.assertEqual(job.errors(), [])

    @for_each({"in_a_node": ("", None), "over_the_pml": ("multiple", 1)})
    def test_the_handler_runs_in_the_program_s_wait(self, level, node_size):
        job = self.scenario(3, f"mismatch {level}", node_size=node_size)
        self.assertIn("MPI_Iallreduce does not match rank", "".join(job.errors()))


@on_gpu
class OnDevices(OperationCase):
    own_gpus = True

    @for_each({"in_a_node": (3, 3, 0), "between_nodes": (4, 2, 1)})
    def test_a_random_mix(self, ranks, node_size, threads):
        xhd = SMALL | NOT_DIRECT | {"progress": "thread", "cold_calls": 1}
        options = {"kinds": "device", "steps": 600, "delay": 20000, "threads": threads}
        job = self.stress(ranks, node_size, xhd=xhd, ops=["sum", "max"], largest=3000, **options)
        self.assertIn("cuda-ipc", "".join(job.of(None).column(TRANSPORTS)))
        self.assertGreater(job.background_calls(), 0)


class OverXgdr(RdmaCase):
    @for_each({"beside_shared_memory": (UNASKED,), "beside_the_btl": ({},)})
    def test_every_collective_below_thread_multiple(self, mca):
        program = [self.program("harm/in_background"), "every_collective"]
        job = self.mpirun(2, program, xhd={"node_size": 1}, mca=mca)
        self.assertEqual(job.of("iallreduce").column(TRANSPORTS), {"xgdr"})
        self.assertGreaterEqual(job.background_calls(0), 2 * PER_ROUND)
