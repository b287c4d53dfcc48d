# SPDX-License-Identifier: BSD-3-Clause
"""What the modules test_harm_*.py share: jobs with xhd's default parameters, and without xhd."""

from harness import TEST_DIR, TRANSPORTS
from job.cases import END_AT_ONCE, JobCase

STOCK = {"coll": None, "coll_xhd_report": None, "opal_mca_base_component_path": None}

# Counts of ints, on either side of the 16 KiB from which a vector needs the rings.
SHORT, LONG = 4, 9001

# The ranks, the most ranks that xhd takes for one node, and what then carries an allreduce.
LAYOUTS = {
    "2_in_a_node": (2, None, "shm"),
    "4_in_a_node": (4, None, "shm"),
    "3_nodes": (3, 1, "pml"),
    "2_nodes_of_2": (4, 2, "shm+pml"),
}


class HarmCase(JobCase):
    def command(self, ranks, words, *, node_size=None, stock=False, prefix=(), mca=None, **job):
        """The words of a job. Each rank runs `prefix`, and then the program that `words` names."""
        name, *arguments = words.split()
        mca = END_AT_ONCE | (STOCK if stock else {"coll_xhd_node_size": node_size}) | (mca or {})
        program = [*prefix, self.program(f"harm/{name}"), *arguments]
        return self.mpirun_command(ranks, program, mca=mca, **job)

    def job(self, ranks, words, *, dev_shm=None, check=True, env=None, timeout=120, **keywords):
        """With `dev_shm`, the job has a /dev/shm of that size and System V segments to itself."""
        command = self.command(ranks, words, **keywords)
        if dev_shm:
            own_ipc = self.isolating(TEST_DIR / "harm" / "with-own-ipc", "--mount", "--ipc")
            command = [*own_ipc, dev_shm, *command]
        return self.execute(command, check=check, env=env, timeout=timeout)

    def job_and_control(self, ranks, words, **keywords):
        """Runs a job without xhd, to show that Open MPI can, and returns the same job under xhd."""
        self.assertEqual(self.job(ranks, words, stock=True, **keywords).of(None).rows(), [])
        return self.job(ranks, words, **keywords)

    def assert_carried(self, job, transports, collective="allreduce"):
        self.assertIn(transports, job.of(collective).column(TRANSPORTS), collective)
