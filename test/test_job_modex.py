# SPDX-License-Identifier: BSD-3-Clause
"""What ranks learn of each other without a message: their settings, their hosts, their bindings."""

import os

from harness import PLUGIN_DIR, WARM, open_mpi_major, xhd_version
from job.cases import ACROSS, END_AT_ONCE, OVER_SHM, JobCase
from sweeps import for_each

# With these, a rank's data reaches another host only when a rank there asks for it.
FENCES = {
    "collecting": ({},),
    "not_collecting": ({"pmix_base_collect_data": 0},),
    "absent": ({"pmix_base_collect_data": 0, "pmix_base_async_modex": 1},),
}
WITHOUT_PLUGIN = {"OMPI_MCA_opal_mca_base_component_path": "SYSTEM_DEFAULT"}
BY_PRIORITY = {"coll": None, "coll_xhd_priority": 100}


def setting(name, value):
    return {f"OMPI_MCA_coll_xhd_{name}": value}


class ModexCase(JobCase):
    def across(self, hosts, command, *, mca=None, check=True, **keywords):
        """Runs a rank on each of `hosts`, which are h1 or h2."""
        file = self.scratch() / "hosts"
        file.write_text("".join(f"{host}\n" for host in hosts))
        options = ["--hostfile", file, "--map-by", "seq"]
        words = self.mpirun_command(
            len(hosts), command, mca=ACROSS | (mca or {}), options=options, **keywords
        )
        return self.execute([*self.on_hosts(2), *words], check=check)

    def only_error(self, job):
        """Other ranks may get as far as their first call, which then fails as the job ends."""
        errors = [line for line in job.errors() if ": MPI_Allreduce " not in line]
        self.assertNotEqual(job.status, 0)
        self.assertEqual(len(errors), 1)
        return errors[0]


class RanksThatDiffer(ModexCase):
    def refusal(self, rank_env, ranks=3, mca=None):
        mca = END_AT_ONCE | (mca or {})
        job = self.plain_job(ranks, rank_env=rank_env, mca=mca, check=False, timeout=60)
        return self.only_error(job)

    def test_a_deciding_value_ends_the_job(self):
        for name, value in (
            ("node_size", 1),
            ("reproducible", "yes"),
            ("device_threshold", "12k"),
            ("segment_size", "3m"),
            ("link_short_size", "12"),
            ("collectives", "^allreduce"),
        ):
            with self.subTest(name):
                error = self.refusal({2: setting(name, value)})
                self.assert_holds(error, f"coll_xhd_{name}", "on rank 1", f'"{value}" on rank 2')

    def test_many_differences_give_one_message(self):
        odd = {rank: setting("node_size", 2) for rank in (1, 3, 5)}
        self.assert_holds(self.refusal(odd, ranks=6), "on rank 0", '"2" on rank 1')

    def test_a_priority_below_a_stock_component_ends_the_job(self):
        error = self.refusal({1: setting("priority", 10)}, mca=BY_PRIORITY)
        self.assert_holds(error, "coll_xhd_priority", '"100" on rank 0', '"10" on rank 1')

    def test_a_rank_without_xhd_ends_the_job(self):
        for rank, variables in ((0, WITHOUT_PLUGIN), (1, setting("priority", -1))):
            with self.subTest(variables):
                error = self.refusal({rank: variables}, mca=BY_PRIORITY)
                self.assertIn(f"rank {(rank - 1) % 3} uses xhd, but rank {rank} does not", error)

    def test_another_release_ends_the_job(self):
        own = xhd_version()
        other = "9" + own[1:]
        folder = self.scratch()
        plugin = (PLUGIN_DIR / "mca_coll_xhd.so").read_bytes()
        patched = plugin.replace(f"{own}\0".encode(), f"{other}\0".encode())
        (folder / "mca_coll_xhd.so").write_bytes(patched)
        error = self.refusal(
            {1: {"OMPI_MCA_opal_mca_base_component_path": f"{folder}:SYSTEM_DEFAULT"}}
        )
        self.assert_holds(error, "release", f'"{own}" on rank 0', f'"{other}" on rank 1')

    def test_harmless_differences_are_allowed(self):
        rank_env = {
            0: setting("priority", 95) | setting("segment_size", "4m"),
            1: setting("priority", 1000) | setting("segment_size", " 4096 KiB"),
            2: setting("isa", "baseline") | setting("segment_size", "4M") | setting("report", 0),
        }
        job = self.plain_job(3, rank_env=rank_env)
        self.assert_paths(job, *OVER_SHM)
        self.assertEqual(job.rows(2), [])

    @for_each(FENCES)
    def test_a_host_without_the_plugin_ends_the_job_if_the_fence_is(self, fence):
        job = self.across(
            ["h1", "h1", "h2", "h2"],
            self.job_program("traffic", "plain"),
            mca=BY_PRIORITY | END_AT_ONCE | fence,
            rank_env={2: WITHOUT_PLUGIN, 3: WITHOUT_PLUGIN},
            check=False,
        )
        self.assertIn("rank 1 uses xhd, but rank 2 does not", self.only_error(job))

    def test_a_late_rank_is_not_taken_for_one_without_xhd(self):
        late = ["sh", "-c", 'test $((OMPI_COMM_WORLD_RANK % 2)) = 0 || sleep 4; exec "$@"', "sh"]
        program = [*late, *self.job_program("placement", "sum", "counts=5")]
        job = self.across(["h1", "h1", "h1", "h2"], program, mca=FENCES["absent"][0])
        self.assertEqual(job.calls(), job.calls(3))
        self.assertGreater(job.calls(), 0)


class JoinedJobs(ModexCase):
    """Each rank sums twice with the other job, and once within its own."""

    settings = WARM

    def join(self, *options):
        program = self.job_program("hosts", "join", *options)
        return self.mpirun(2, program, mca={"btl": "self,vader,tcp"})

    def test_jobs_that_agree_use_xhd(self):
        job = self.join("placed=1")
        self.assertEqual(job.calls(1), 3)

    def test_jobs_that_differ_use_open_mpi_together(self):
        for variable, note in (
            ("OMPI_MCA_coll_xhd_priority=-1", "a job that does not use xhd"),
            ("OMPI_MCA_coll_xhd_node_size=1", 'coll_xhd_node_size is "1024" in this job and "1"'),
        ):
            with self.subTest(variable):
                job = self.join(f"setting={variable}")
                self.assertEqual(job.calls(1), 1)
                self.assertIn(note, " ".join(job.notes(1)))

    def join_on_h2(self, ranks, *options):
        """The first of the parents is on h1, and the others are on h2."""
        program = self.job_program("hosts", "join", "host=h2", *options)
        words = self.mpirun_command(ranks, program, mca=ACROSS, options=["--host", "h1,h2:4"])
        return self.execute([*self.on_hosts(2), *words])

    # The mpirun of Open MPI 5.0.7 crashes now and then on these, also without xhd.
    if open_mpi_major() < 5:

        def test_hosts_are_known_in_both_jobs(self):
            self.assertEqual(self.join_on_h2(3, "placed=1", "children=2").calls(2), 3)

        def test_a_job_without_xhd_on_another_host(self):
            job = self.join_on_h2(2, "setting=OMPI_MCA_coll_xhd_priority=-1")
            self.assertEqual((job.calls(0), job.calls(1)), (1, 1))


class Placement(ModexCase):
    @for_each(FENCES)
    def test_hosts_are_known_if_the_fence_is(self, fence):
        hosts = ["h2", "h2", "h1", "h1", "h2"]
        self.across(hosts, self.job_program("hosts", "hosts"), mca=fence)

    def domains(self, topology, binding):
        """(rank, L3 cache, NUMA node, socket) on a made-up host, whose two CPUs are real."""
        if not {0, 1} <= os.sched_getaffinity(0):
            self.skipTest("needs CPUs 0 and 1")
        env = {"HWLOC_SYNTHETIC": f"{topology} core:1 pu:1", "HWLOC_THISSYSTEM": 1}
        env["HWLOC_COMPONENTS"] = "synthetic,linux"
        words = self.mpirun_command(2, self.job_program("hosts", "domains"))
        words[words.index("--bind-to") + 1] = binding
        lines = self.execute(words, env=env).facts("domains")
        self.assertEqual(len(lines), 2 * 2)
        return sorted({tuple(line.values()) for line in lines})

    def test_every_rank_sees_the_same_domains(self):
        for topology, binding, first, second in (
            ("package:2 [numa] l3:1", "core", (0, 0, 0), (1, 1, 1)),
            ("package:1 [numa] l3:2", "core", (0, 0, 0), (1, 0, 0)),
            ("package:1 l3:2 [numa]", "socket", (-1, -1, 0), (-1, -1, 0)),
            ("package:2 [numa] l3:1", "none", (-1, -1, -1), (-1, -1, -1)),
        ):
            with self.subTest(topology=topology, binding=binding):
                self.assertEqual(self.domains(topology, binding), [(0, *first), (1, *second)])
