# SPDX-License-Identifier: BSD-3-Clause
"""Selecting xhd and setting its parameters, rightly and wrongly."""

import re

from harness import KIB, PLUGIN_DIR, needs_wrappers, open_mpi_major, plugin_environment
from job.cases import BENCH, END_AT_ONCE, OVER_PML, OVER_SHM, JobCase

PARAMETERS = {
    *("priority", "companions", "report", "device_threshold", "node_size", "reproducible", "isa"),
    *(
        "cuda_ipc",
        "cuda_direct",
        "link",
        "segment_size",
        "link_chunk_size",
        "link_short_size",
    ),
    *("node_chunk_size", "node_short_size", "streaming_size"),
    "single_copy_size",
}


class Selection(JobCase):
    def test_one_flag_runs_every_collective(self):
        job = self.mpirun(3, self.job_program("traffic", "others", "nonblocking", "plain"))
        self.assert_paths(job, *OVER_SHM)

    def test_unselected_it_does_nothing(self):
        for mca in ({"coll": None}, {"coll": "^sm"}, {"coll": "^xhd", "coll_xhd_priority": 100}):
            with self.subTest(mca):
                job = self.every_collective(mca=mca)
                self.assertEqual((job.stdout, job.stderr), ("", ""))

    def every_collective(self, **keywords):
        """Two ranks have one order of reduction only, so the stock code passes the checks too."""
        return self.mpirun(2, self.job_program("traffic", "others", "plain"), **keywords)

    def test_priority_decides(self):
        for coll, priority, paths in (
            (None, 100, OVER_SHM),
            ("^sm", 1000, OVER_SHM),
            (None, 5, ()),  # below basic and tuned
            ("xhd", -1, ()),
            ("xhd", " Auto", OVER_SHM),
        ):
            with self.subTest(coll=coll, priority=priority):
                job = self.every_collective(mca={"coll": coll}, xhd={"priority": priority})
                self.assert_paths(job, *paths)

    def available(self, **keywords):
        """Runs a job under xhd and returns the components that Open MPI had to choose from."""
        keywords["mca"] = keywords.get("mca", {}) | {"coll_base_verbose": 10}
        job = self.every_collective(**keywords)
        self.assert_paths(job, *OVER_SHM)
        return set(
            re.findall(r"coll:find_available: coll component (\w+) is available", job.stderr)
        )

    def test_a_longer_list_is_obeyed_as_typed(self):
        for names in ("xhd,basic,libnbc,self", "self,tuned,libnbc,xhd,basic"):
            with self.subTest(names):
                self.assertEqual(self.available(mca={"coll": names}), set(names.split(",")))

    def test_companions(self):
        every = self.available()
        self.assertLessEqual({"xhd", "basic", "inter", "libnbc", "self", "tuned"}, every)
        self.assertEqual(self.available(xhd={"companions": "^tuned,sm"}), every - {"tuned", "sm"})
        self.assertEqual(
            self.available(xhd={"companions": "basic,libnbc,self"}),
            {"xhd", "basic", "libnbc", "self"},
        )

    def test_without_gpu_or_rdma_it_prints_nothing(self):
        without = {"env": {"CUDA_VISIBLE_DEVICES": ""}, "mca": {"btl": None}}
        reported = self.plain_job(**without)
        self.assert_paths(reported, *OVER_SHM)
        silent = self.plain_job(xhd={"report": None}, **without)
        self.assertEqual((silent.stdout, silent.stderr), ("", ""))

    def test_a_job_can_switch_off_what_the_site_has_switched_on(self):
        """The user's own file ranks below a job's settings, as the site's does."""
        home = self.folder_of({".openmpi/mca-params.conf": "coll_xhd_priority = 100"})

        def run(xhd=None, **variables):
            return self.plain_job(mca={"coll": None}, xhd=xhd, env={"HOME": home, **variables})

        self.assert_paths(run(), *OVER_SHM)
        self.assertEqual(run({"priority": -1}).stderr, "")
        self.assertEqual(run(OMPI_MCA_coll_xhd_priority=-1).stderr, "")

    def test_report_1_comes_from_rank_0_alone(self):
        job = self.plain_job(3, xhd={"report": 1})
        self.assertCountEqual(
            re.findall(r"(?m)^(?!xhd: note: )(.+?)(?: seconds=\S+)?$", job.stderr),
            [
                f"xhd: allreduce {path} calls=1 bytes={4 * count}"
                for path, count in zip(OVER_SHM, (3, 70001), strict=True)
            ],
        )


class OtherOpenMpi(JobCase):
    def other_series(self):
        return "4.1.4" if open_mpi_major() >= 5 else "5.0.7"

    def own_version(self):
        return re.search(r"\d+\.\d+\.\d+", self.execute(["mpirun", "--version"]).stdout)[0]

    def claiming(self, version, longer="", **keywords):
        variables = self.preloading("other_version", CLAIMED_VERSION=version, LONGER_STRUCT=longer)
        return self.plain_job(rank_env={0: variables, 1: variables}, **keywords)

    def only_error(self, job):
        self.assert_paths(job)
        self.assertEqual(len(job.errors()), 1)
        return job.errors()[0]

    def test_the_plugin_refuses_and_names_both_versions(self):
        own = self.own_version()
        for version in (self.other_series(), "4.0.3", "4.10.0", "5.1.0"):
            with self.subTest(version):
                job = self.claiming(version, mca=END_AT_ONCE, check=False)
                self.assertNotEqual(job.status, 0)
                self.assert_holds(self.only_error(job), own, version)

    def test_a_later_release_of_the_series_is_refused_if_a_struct_has_grown(self):
        own = self.own_version()
        later = re.sub(r"\d+$", "99", own)
        self.assert_paths(self.claiming(later), *OVER_SHM)
        for struct in ("mca_coll_base_module_t", "ompi_coll_base_nbc_request_t", "ompi_op_t"):
            with self.subTest(struct):
                job = self.claiming(later, struct, mca=END_AT_ONCE, check=False)
                self.assertNotEqual(job.status, 0)
                self.assert_holds(self.only_error(job), own, later, struct)

    def test_xgdr_refuses_an_open_mpi_with_other_cuda_support(self):
        other = dict.fromkeys(range(2), self.preloading("other_version", OTHER_CUDA=1))
        self.assert_paths(self.plain_job(rank_env=other), *OVER_SHM)
        job = self.plain_job(rank_env=other, mca=END_AT_ONCE | {"btl": "self,xgdr"}, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(job.stderr, "btl/xgdr: cannot run: .* CUDA support")

    def selected_by_file(self, line, **keywords):
        file = self.scratch() / "params.conf"
        file.write_text(f"{line}\n")
        mca = {"coll": None, "mca_base_param_files": file} | END_AT_ONCE
        job = self.claiming(self.other_series(), mca=mca, **keywords)
        self.assertIn(self.other_series(), self.only_error(job))
        return job

    def test_under_a_priority_in_a_file_the_job_runs_after_one_message(self):
        job = self.selected_by_file("coll_xhd_priority = 100")
        self.assertIn("goes on without xhd", job.stderr)

    def test_named_in_a_file_it_ends_the_job(self):
        self.assertNotEqual(self.selected_by_file("coll = xhd", check=False).status, 0)

    def test_a_job_that_does_not_select_it_is_undisturbed(self):
        for priority in (None, -1, "auto"):
            with self.subTest(priority):
                mca = {"coll": None, "coll_xhd_priority": priority}
                job = self.claiming(self.other_series(), mca=mca)
                self.assertEqual((job.stdout, job.stderr), ("", ""))


@needs_wrappers
class Wrappers(JobCase):
    SYNC = (("coll_sync_barrier_before", 1),)
    MONITORING = (("pml", None), ("pml_monitoring_enable", 2), ("pml_monitoring_enable_output", 1))

    def wrapped(self, wrappers, *scenarios, **xhd):
        program = self.job_program("wrapped", *scenarios)
        return self.mpirun(2, program, mca=dict(wrappers), xhd=xhd)

    def test_sync_puts_a_barrier_before_a_broadcast(self):
        for wrappers in (self.SYNC, self.SYNC + self.MONITORING):
            with self.subTest(wrappers):
                self.assertEqual(self.wrapped(wrappers, "root_waits").of("bcast").calls(), 3)

    def test_monitoring_counts_the_calls(self):
        for priority in ("auto", 1000):
            with self.subTest(priority):
                job = self.wrapped(self.MONITORING, "sums", priority=priority)
                self.assert_paths(job, *OVER_SHM)
                self.assertIn(f"A2A\t0\t{4 * (3 + 70001)} bytes\t2 msgs sent", job.stdout)

    def test_streams_can_be_attached_when_every_call_is_wrapped(self):
        self.wrapped(self.SYNC + self.MONITORING, "stream", collectives="bcast,reduce")


class Typos(JobCase):
    NAMES = ("coll_xhd_reprot", "coll_xhd_REPORT", "btl_xgdr_reprot")
    VALID = ("coll_xhd_check_args", "btl_xgdr_report")

    def warned_of(self, job):
        return sorted(re.findall(r": (\w+) is no parameter of xhd", job.stderr))

    def assert_warnings(self, names, **keywords):
        job = self.plain_job(3, **keywords)
        self.assert_paths(job, *OVER_SHM)
        self.assertEqual(self.warned_of(job), sorted(names))

    def file(self, form):
        file = self.scratch() / "settings.conf"
        file.write_text("".join(form.format(name) + "\n" for name in self.NAMES + self.VALID))
        return file

    def test_on_the_command_line(self):
        for btl in ("self,vader", None, "self,vader,xgdr"):  # the first does not load xgdr
            with self.subTest(btl):
                mca = dict.fromkeys(self.NAMES + self.VALID, 0) | {"btl": btl}
                self.assert_warnings(self.NAMES, mca=mca)

    def test_in_the_environment(self):
        names = (*self.NAMES, "COLL_XHD_REPORT")
        self.assert_warnings(names, env={f"OMPI_MCA_{name}": 0 for name in names + self.VALID})

    def test_in_a_parameter_file_and_again_on_the_command_line(self):
        mca = {"mca_base_param_files": self.file("{} = 0"), self.NAMES[0]: 1}
        self.assert_warnings(self.NAMES, mca=mca)

    def test_in_a_tune_file(self):
        self.assert_warnings(self.NAMES, options=["--tune", self.file("--mca {} 0")])

    def test_a_job_that_selects_xgdr_alone_is_warned(self):
        for coll in (None, "^xhd"):
            with self.subTest(coll):
                mca = dict.fromkeys(self.NAMES + self.VALID, 0)
                job = self.plain_job(mca=mca | {"coll": coll, "btl": "self,vader,xgdr"})
                self.assertEqual(self.warned_of(job), sorted(self.NAMES))

    def test_a_job_that_selects_neither_is_not(self):
        job = self.plain_job(mca=dict.fromkeys(self.NAMES, 0) | {"coll": None, "btl": None})
        self.assertEqual((job.stdout, job.stderr), ("", ""))


class Parameters(JobCase):
    def test_ompi_info_has_help_for_each(self):
        job = self.execute(
            ["ompi_info", "--parsable", "--param", "coll", "xhd", "--level", 9],
            env={"OMPI_MCA_opal_mca_base_component_path": f"{PLUGIN_DIR}:SYSTEM_DEFAULT"}
            | plugin_environment(),
        )
        prefix = r"(?m)^mca:coll:xhd:param:coll_xhd_(\w+):"
        names = set(re.findall(prefix + "value:", job.stdout))
        explained = set(re.findall(prefix + r"help:\S+ \S+ \S+", job.stdout))
        self.assertLessEqual(PARAMETERS, names)
        self.assertEqual(explained, names)

    def refusal(self, settings):
        job = self.mpirun(1, [BENCH, "-s", 4], xhd=settings, mca=END_AT_ONCE, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertEqual(job.stdout, "", "the program must not get past MPI_Init")
        self.assertEqual(len(job.errors()), 1)
        return job.errors()[0]

    def test_a_bad_value_is_named_with_the_valid_ones(self):
        for name, value, *valid in (
            ("priority", "high", "auto", 1000),
            ("priority", 1001, "auto", 1000),
            ("report", "loud", "all"),
            ("device_threshold", "256q"),
            ("device_threshold", -4096),
            ("device_threshold", "99999999999999999999g"),
            ("node_size", 0, 1024),
            ("node_size", "2.5", 1024),
            ("reproducible", "maybe", "0", "1"),
            ("isa", "sse9", "auto", "avx512", "avx2", "baseline"),
            ("cuda_ipc", 2, "0", "1"),
            ("segment_size", "1k", "4k", "64m"),
            ("link_chunk_size", 100, "1k"),
            ("link_short_size", "2m", "1m"),
            ("node_chunk_size", "64 kilos", 256, "1m"),
            ("node_short_size", "17k", "16k"),
        ):
            with self.subTest(name=name, value=value):
                self.assert_holds(self.refusal({name: value}), f"coll_xhd_{name}", value, *valid)

    def test_a_segment_size_needs_no_other_setting(self):
        for size in "4k", "64k", "16m", "64m":
            with self.subTest(size):
                self.assert_paths(
                    self.plain_job(xhd={"segment_size": size, "node_size": 1}), *OVER_PML
                )

    def test_untidy_values_mean_what_they_say(self):
        """The limit between the two algorithms shows how a size was read."""
        for text, limit in (("2k", 2 * KIB), (" 4 KiB ", 4 * KIB), ("8KB", 8 * KIB), ("512", 512)):
            with self.subTest(text):
                settings = {"link_short_size": text, "node_size": " 1", "report": "ALL "}
                settings |= {"isa": "Baseline", "reproducible": "Off", "cuda_ipc": " YES"}
                program = [BENCH, "-s", f"{limit // 2}:{limit * 2}", "-f", 4, "-i", 1, "-w", 0]
                job = self.mpirun(3, program, xhd=settings)
                self.assertEqual(
                    {row.path: row.bytes // row.calls for row in job.rows(1)},
                    dict(zip(OVER_PML, (limit // 2, limit * 2), strict=True)),
                )

    def test_a_parameter_file_with_crlf(self):
        for lines, paths in (
            (["coll_xhd_node_size = 1", "coll_xhd_device_threshold=256K"], OVER_PML),
            (["coll_xhd_companions = ^sm"], OVER_SHM),
        ):
            with self.subTest(lines):
                file = self.scratch() / "params.conf"
                text = "\r\n".join(["# xhd", "coll_xhd_report = All ", "", *lines, ""])
                file.write_bytes(text.encode())
                job = self.plain_job(xhd={"report": None}, mca={"mca_base_param_files": file})
                self.assert_paths(job, *paths, rank=1)

    def test_without_a_segment_all_ranks_fall_back(self):
        job = self.plain_job(3, **self.without_shared_memory(1))
        self.assert_paths(job, *OVER_PML)
        self.assertIn("because of rank 0: shmget: No space", " ".join(job.notes(2)))
