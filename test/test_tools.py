# SPDX-License-Identifier: BSD-3-Clause
"""xhd-bench and the scripts in tools/, as a user runs them."""

import csv
import os
import re
import shutil

from harness import (
    BUILD,
    KIB,
    NOT_DIRECT,
    REAL_GPU,
    SANITIZED,
    SOURCE,
    TEST_DIR,
    on_gpu,
    xhd_version,
)
from job.cases import (
    BENCH,
    END_AT_ONCE,
    OVER_SHM,
    JobCase,
    host_path,
)
from operations import ALL, BARRIERS, BLOCKING, WITH_DATA, ways

TOOLS = SOURCE / "tools"
# The ranks of a node may have to share a real GPU, and then take the same path by these settings.
A_GPU_EACH = {"cuda": True, "env": {"FAKE_CUDA_DEVICES": 2}}
A_GPU_EACH["xhd"] = NOT_DIRECT | {"device_threshold": 256 * KIB} if REAL_GPU else {}


class Bench(JobCase):
    def rows(self, job):
        return list(csv.DictReader(job.stdout.splitlines()))

    def bench(self, ranks, *words, fault=None, **keywords):
        """With a fault, the last rank's MPI_Allreduce has it."""
        if fault:
            keywords["rank_env"] = {ranks - 1: self.preloading("wrong_allreduce", FAULT=fault)}
        return self.mpirun(ranks, [BENCH, *words], **keywords)

    def test_sizes_and_calls_are_as_asked(self):
        job = self.bench(3, "--sizes", " 1 : 64 KiB", "--factor=8", "-i", 7, "-w", 2, "--csv")
        self.assert_paths(job, *OVER_SHM)
        rows = self.rows(job)
        sizes = [4 * 8**step for step in range(5)]
        self.assertEqual([int(row["bytes"]) for row in rows], sizes)
        for row in rows:
            self.assertEqual((row["calls"], row["check"]), ("7", "ok"))
            self.assertTrue(
                0 < float(row["min_us"]) <= float(row["latency_us"]) <= float(row["max_us"])
            )
        # The warm-up, the timed calls and one on fresh input; xhd sees nothing else.
        self.assertEqual(sum(row.bytes for row in job.of(None).rows(0)), (2 + 7 + 1) * sum(sizes))

    def test_long_vectors_get_fewer_calls(self):
        job = self.bench(1, "--sizes", "8k:16k")
        self.assert_paths(job, host_path("copy", "self"))
        rows = [line.split() for line in job.stdout.splitlines() if not line.startswith("#")]
        self.assertEqual([(row[0], row[4]) for row in rows], [("8192", "1000"), ("16384", "100")])

    def test_types_ops_and_in_place(self):
        for words in (
            ("--type", "MPI_CHAR"),
            ("--type", "Double ", "--op", "PROD", "--in-place"),
            ("--type", "float16"),
            ("--type", "BFloat16", "--op", "max", "--in-place"),
            ("--type", "int16", "--op", "min"),
            ("--type", "uint64", "--op", "max"),
            ("--type", "uint8", "--op", "band"),
            ("--type", "int", "--op", "bor", "--in-place"),
            ("--type", "long", "--op", "bxor"),
        ):
            with self.subTest(words):
                job = self.bench(3, "-s", "8:128k", "-f", 128, "-i", 2, "--csv", *words)
                self.assert_paths(job, *OVER_SHM)
                self.assertEqual([row["check"] for row in self.rows(job)], ["ok"] * 3)

    def test_every_collective(self):
        ranks, sizes = 3, [4, 512, 65536]
        for in_place in [], ["--in-place"]:
            with self.subTest(in_place):
                words = ["--collective", "All", "-s", "4:64k", "-f", 128, "-i", 3, "-w", 1, "--csv"]
                job = self.bench(ranks, *words, *in_place)
                self.assertCountEqual(
                    [
                        (row["collective"], int(row["bytes"]), row["check"])
                        for row in self.rows(job)
                    ],
                    [
                        (name, size, "ok")
                        for name in ALL
                        for size in ([0] if name in BARRIERS else sizes)
                    ],
                )
                # Open MPI makes no call of its own in this job, except for barriers.
                self.assertEqual(
                    {name: job.of(name).calls(1) for name in WITH_DATA},
                    dict.fromkeys(WITH_DATA, (1 + 3 + 1) * len(sizes)),
                )

    def test_a_size_is_that_of_the_osu_benchmarks(self):
        """The report counts the whole vector, or all blocks."""
        ranks, size = 3, 12 * 50
        blocks = ["allgather", "allgatherv", "alltoall", "gather", "scatter"]
        vectors = ["allreduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan", "bcast"]
        job = self.bench(ranks, "-C", ",".join(blocks + vectors), "-s", size, "-i", 1, "-w", 0)
        self.assertEqual(
            {row.collective: row.bytes / row.calls for row in job.of(None).rows(0)},
            dict.fromkeys(blocks, ranks * size) | dict.fromkeys(vectors, size),
        )

    def test_rows_are_listed_and_skipped(self):
        words = ["-C", "barrier, MPI_Gatherv,bcast", "-s", "6:24", "--skip", "bcast:12,gatherv:4"]
        listed = self.execute([BENCH, "--list", *words]).stdout.split()
        self.assertEqual(listed, ["bcast:4", "bcast:24", "barrier:0", "gatherv:12", "gatherv:24"])
        rows = self.rows(self.bench(2, *words, "-i", 1, "--csv"))
        self.assertEqual([f"{row['collective']}:{row['bytes']}" for row in rows], listed)

    def test_groups_of_collectives(self):
        for group, form in ("blocking", "{}"), ("nonblocking", "i{}"), ("persistent", "{}_init"):
            listed = self.execute([BENCH, "--list", "-s", 4, "-C", group]).stdout
            self.assertCountEqual(re.findall(r"(\w+):", listed), map(form.format, BLOCKING))

    def test_the_floor_gives_every_result_without_a_collective_call(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two cores")
        # Short sizes go through the slot alone, and the longest never does.
        words = ["-C", "blocking", "-s", "12:1m", "-f", 39, "-i", 2, "--fresh", "--csv"]
        job = self.bench(2, *words, "--floor")
        checks = {(row["collective"], row["check"]) for row in self.rows(job)}
        self.assertEqual((checks, job.of(None).calls()), ({(name, "ok") for name in BLOCKING}, 0))

        job = self.bench(3, "--floor", mca=END_AT_ONCE, check=False)
        self.assertEqual(job.status, 2)
        self.assertIn("--floor: it needs 2 ranks in one node", job.stderr)

    def test_bandwidths_are_those_of_nccl_tests(self):
        ranks, size = 4, 64 * KIB
        others = (ranks - 1) / ranks
        vectors = {name: ranks for name in BLOCKING if re.search("gather|^scatter|toall", name)}
        vectors["barrier"] = 0
        factors = {"allreduce": 2 * others} | dict.fromkeys(
            ["reduce", "bcast", "scan", "exscan"], 1
        )
        rows = self.rows(self.bench(ranks, "-C", "all", "-s", size, "-i", 2, "--csv"))
        self.assertEqual(len(rows), len(ALL))
        for row in rows:
            name = row["collective"].removeprefix("i").removesuffix("_init")
            algbw = vectors.get(name, 1) * size / float(row["latency_us"]) / 1e3
            for column, value in ("algbw", algbw), ("busbw", algbw * factors.get(name, others)):
                self.assertAlmostEqual(
                    float(row[f"{column}_gb_s"]), value, delta=value / 1e3 + 1e-6
                )

    @on_gpu
    def test_16_bit_floats_have_device_kernels(self):
        for name in "float16", "bfloat16":
            with self.subTest(name):
                job = self.bench(2, "-t", name, "-m", "device", "-s", "256k", "-i", 1, **A_GPU_EACH)
                self.assert_paths(job, "cuda slices cuda-ipc reduce-on-device")

    def spied(self, spy, *words, ranks=2, **keywords):
        """All ranks but the last have test/job/bench_spy.c."""
        spies = dict.fromkeys(range(ranks - 1), self.preloading("bench_spy", SPY=spy))
        return self.bench(ranks, *words, rank_env=spies, **keywords)

    def test_a_barrier_that_lets_a_rank_go_is_noticed(self):
        """A rank that is kept off its core looks like one that waited, but not time after time."""
        spies = dict.fromkeys(range(2), self.preloading("bench_spy", SPY="hasty"))
        words = ["-C", "barrier", "-i", 1, "--csv"]
        for _ in range(50):
            job = self.bench(2, *words, rank_env=spies, mca=END_AT_ONCE, check=False)
            if job.status != 0:
                break
        self.assertEqual([row["check"] for row in self.rows(job)], ["WRONG"])
        self.assertIn("rank 0: left the barrier before all had entered", job.stderr)

    def test_fresh_data_is_written_and_read_between_calls(self):
        for words, touches in ([], 0), (["--fresh"], 4):
            with self.subTest(words):
                job = self.spied("touches", "-s", 64, "-i", 5, "-w", 0, *words)
                self.assert_paths(job, OVER_SHM[0])
                expected = {"calls": 5, "input": touches, "result": touches}
                self.assertEqual(job.facts("touches"), [expected])

    def test_fresh_data_leaves_every_result_right(self):
        for words in [], ["--in-place"]:
            with self.subTest(words):
                job = self.bench(3, "-C", "all", "-s", 1000, "-i", 2, "--csv", "--fresh", *words)
                checks = {row["collective"]: row["check"] for row in self.rows(job)}
                self.assertEqual(checks, dict.fromkeys(ALL, "ok"))

    def test_every_call_with_a_request_can_be_overlapped(self):
        names = set(ALL) - set(BLOCKING)
        for words in ["Sleep"], ["compute", "--in-place"]:
            with self.subTest(words):
                calls = ["-C", "nonblocking,persistent", "-s", "64k", "-i", 2, "-w", 1]
                job = self.bench(2, *calls, "--gap", 50, "--fresh", "--csv", "--overlap", *words)
                rows = self.rows(job)
                self.assertEqual(
                    {row["collective"]: row["check"] for row in rows}, dict.fromkeys(names, "ok")
                )
                self.assertEqual(
                    list(rows[0])[9:], ["gap_us", "total_us", "max_total_us", "hidden"]
                )
                for row in rows:
                    alone, gap, total, most = (
                        float(row[f"{name}_us"])
                        for name in ("latency", "gap", "total", "max_total")
                    )
                    self.assertTrue(0 < gap <= total <= most)
                    share = (total - gap) / alone
                    self.assertAlmostEqual(1 - float(row["hidden"]), share, delta=(1 + share) / 100)

    def test_the_gap_lies_between_start_and_wait(self):
        """A rank that is kept off its core may seem asleep in any call, but never busy."""
        for what, marks in ("sleep", "[.s]{5}s{6}"), ("compute", "[.s]{5}b{6}"):
            with self.subTest(what):
                job = self.spied("gaps", "-s", 64, "-i", 1, "--overlap", what, "--gap", "30 ms")
                # Each pattern has four calls to warm up, and the check has a gap too.
                self.assertRegex("".join(re.findall(r"gap: (.)", job.stdout)), f"^{marks}$")
                self.assertRegex(job.stdout, r"gap \(us\) +total \(us\) +slowest total +hidden\n")

    def test_each_row_sleeps_at_least_its_gap(self):
        words = ["--overlap", "sleep", "-s", "4:16", "-i", 1, "-w", 0, "--csv"]
        job = self.bench(2, *words, "--gap", "iallreduce:8=0.05s, 20ms,ibcast:4=1")
        for row, least in zip(self.rows(job), [20000, 50000, 20000], strict=True):
            self.assertGreaterEqual(float(row["gap_us"]), least)
        for row in self.rows(self.bench(2, *words)):
            self.assertGreaterEqual(float(row["gap_us"]), 2 * float(row["max_us"]))

    def test_a_result_that_is_wrong_only_after_a_gap_is_noticed(self):
        words = ["--overlap", "sleep", "--gap", "20ms", "-s", 64, "-i", 1, "-w", 0, "--csv"]
        job = self.spied("spoils", *words, mca=END_AT_ONCE, check=False)
        self.assertEqual((job.status, [row["check"] for row in self.rows(job)]), (1, ["WRONG"]))

    def test_between_hosts_it_also_calls_no_other_collective(self):
        job = self.spied("elsewhere", "-s", 64, "-i", 9, "-w", 0, "-c", 100, ranks=5)
        self.assertEqual(
            [(row.collective, row.calls) for row in job.of(None).rows(4)], [("allreduce", 10)]
        )

    def test_a_distance_is_kept_or_the_cause_is_named(self):
        """Which of the two depends on the machine. test/unit/distance_test.c has every outcome."""
        words = ["-s", 4, "-i", 1, "--distance", "Near"]
        job = self.bench(2, *words, mca=END_AT_ONCE, check=False, timeout=600)
        if job.status == 0:
            near, far = re.search(
                r"# Distance: near;.* (\d+) ns near and (\d+)", job.stdout
            ).groups()
            self.assertLess(int(near), int(far))
            self.assert_paths(job, OVER_SHM[0])
        else:
            self.assertEqual(job.status, 3)
            self.assertRegex(job.stderr, "--distance near: .*(one distance|busy|stay|a core each)")

    def test_a_distance_is_measured_or_the_cause_is_named(self):
        words = ["-s", "4:8", "-i", 1, "--csv", "--distance", "measured"]
        job = self.bench(2, *words, mca=END_AT_ONCE, check=False)
        if job.status == 0:
            self.assertEqual([0 < int(row["line_ns"]) < 5000 for row in self.rows(job)], [True] * 2)
        else:
            self.assertEqual(job.status, 3)
            self.assertRegex(job.stderr, "--distance measured: .*(busy|stay|a core each)")

    def test_a_distance_needs_two_ranks_in_one_node(self):
        for spy, ranks in ("elsewhere", 2), ("", 3):
            with self.subTest(ranks=ranks):
                job = self.spied(spy, "--distance=far", ranks=ranks, mca=END_AT_ONCE, check=False)
                self.assertEqual((job.status, job.calls()), (3, 0))
                self.assertIn("--distance far: it needs 2 ranks in one node", job.stderr)

    def test_yardsticks(self):
        job = self.bench(2, "-C", "copy", "-s", "1k", "--csv")
        self.assertEqual(([row["check"] for row in self.rows(job)], job.rows()), (["ok"], []))

        # By default, a communicator that lives for one short call gets no shared memory.
        words = ["-C", "dup_allreduce", "-s", 4, "-i", 50, "-w", 0]
        job = self.bench(2, *words)
        self.assert_paths(job, host_path("exchange", "pml"))
        self.assertEqual(job.calls(), 51)

    def test_one_collective_under_a_time_cap(self):
        job = self.bench(2, "--collective", " MPI_Ireduce_scatter", "-s", 64, "-c", 0.01)
        self.assertIn("# MPI_Ireduce_scatter: float sum, host memory, 2 ranks", job.stdout)
        self.assertEqual({row.collective for row in job.of(None).rows()}, {"ireduce_scatter"})

    def test_a_wrong_result_of_any_collective_is_noticed(self):
        """Ranks that are told different ops make other inputs than their peers expect. Open MPI's
        own collectives let that pass."""
        words = [BENCH, "--collective", "all", "-s", 64, "-i", 1, "--csv", "--op"]
        command = ["sh", "-c", 'exec "$@" "$OP"', "sh", *words]
        ops = {0: {"OP": "sum"}, 1: {"OP": "prod"}}
        job = self.mpirun(2, command, mca=END_AT_ONCE | {"coll": None}, rank_env=ops, check=False)
        self.assertEqual(job.status, 1)
        checks = {row["collective"]: row["check"] for row in self.rows(job)}
        self.assertEqual(checks, dict.fromkeys(WITH_DATA, "WRONG") | dict.fromkeys(BARRIERS, "ok"))

    @on_gpu
    def test_every_collective_on_the_device(self):
        words = ["--collective", "all", "--memory", "device", "-s", "256k", "-i", 2, "--fresh"]
        job = self.bench(2, *words, **A_GPU_EACH)
        for name in WITH_DATA:
            self.assertEqual(ways(job, name), {"cuda cuda-ipc reduce-on-device"}, name)

    @on_gpu
    def test_gpu_memory(self):
        for memory in ("device", "managed"):
            with self.subTest(memory):
                words = ["--memory", memory, "-s", "4:256k", "-f", 256, "-i", 2]
                job = self.bench(2, *words, **A_GPU_EACH)
                self.assertRegex(job.stdout, r"(?m)^# GPU: \S")
                self.assert_paths(
                    job, "cuda exchange shm reduce-on-host", "cuda slices cuda-ipc reduce-on-device"
                )

    def test_all_ranks_stop_at_the_time_cap(self):
        job = self.bench(2, "-s", 4, "-i", 1000, "--time-cap", "0.2s", "--csv", fault="slow")
        (row,) = self.rows(job)
        self.assertIn(int(row["calls"]), range(1, 11), "calls of 20 ms or more")
        self.assertGreaterEqual(float(row["max_us"]), 20000)
        self.assertEqual(job.calls(0), job.calls(1))

    def test_the_least_calls_outlast_the_time_cap(self):
        job = self.bench(2, "-s", 4, "-c", 0.001, "--least-calls", 3, "--csv", fault="slow")
        self.assertEqual([row["calls"] for row in self.rows(job)], ["3"])

    def test_a_wrong_result_on_one_rank_fails_the_run(self):
        for fault, words, message in (
            ("last", ["-s", "64k"], "wrong result at 65536 bytes, from element 16383"),
            ("last", ["-s", 4, "--in-place"], "wrong result at 4 bytes, from element 0"),
            ("short", ["-s", 8], "wrong result at 8 bytes, from element 1"),
            ("stale", ["-s", 64], "wrong result at 64 bytes"),
            ("beyond", ["-s", 64], "write past the end at 64 bytes"),
        ):
            with self.subTest(fault):
                job = self.bench(2, *words, "--csv", fault=fault, mca=END_AT_ONCE, check=False)
                self.assertEqual(job.status, 1)
                self.assertIn(f"xhd-bench: rank 1: {message}", job.stderr)
                self.assertEqual([row["check"] for row in self.rows(job)], ["WRONG"])

    def alone(self, *words, **variables):
        """Runs without mpirun and without Open MPI's helper daemon."""
        env = {"OMPI_MCA_ess_singleton_isolated": 1, "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
        return self.execute([BENCH, *words], env=env | variables, check=False)

    def test_help(self):
        job = self.alone("--help")
        self.assertEqual(job.status, 0)
        self.assert_holds(job.stdout, "--collective", "--sizes", "--time-cap", "--memory", "--csv")

    def test_bad_usage_is_named(self):
        for words, message in (
            (["--sizes", "1m:4"], "--sizes '1m:4'"),
            (["--sizes", "4x"], "--sizes '4x'"),
            (["--sizes", "2"], "a vector of float holds from 4"),
            (["--sizes", "4:8g"], "a vector of float holds from 4"),
            (["--factor", "1"], "--factor '1'"),
            (["--iterations", "many"], "--iterations 'many'"),
            (["--time-cap", "-1"], "--time-cap '-1'"),
            (["--type", "half"], "--type 'half': choose from float, double"),
            (["--collective", "scan,sum"], "--collective 'sum': choose from allreduce, iallreduce"),
            (["-C", ""], "copy, blocking, nonblocking, persistent, all (see --help)"),
            (["--skip", "bcast:4,bcast"], "--skip 'bcast': give NAME:BYTES"),
            (["--list", "--skip", "cast:4"], "--skip 'cast:4'"),
            (["--least-calls", "0"], "--least-calls '0'"),
            (["--floor", "--in-place"], "--floor takes only float sums"),
            (["--overlap", "nap"], "--overlap 'nap': choose from sleep, compute"),
            (["--overlap", "sleep", "-C", "ibcast,scan"], "persistent collectives, not scan"),
            (["--overlap", "sleep", "--floor"], "--overlap does not go with --floor"),
            (["--overlap", "sleep", "--distance", "far"], "--overlap does not go with --distance"),
            (["--gap", "2ms"], "--gap needs --overlap"),
            (["--gap", "5,0"], "--gap '0': give TIME or NAME:BYTES=TIME"),
            (["--gap", "ibcast:4"], "--gap 'ibcast:4'"),
            (["--gap", "2 min"], "--gap '2 min'"),
            (["--memory", ""], "choose from host, device, managed"),
            (["--distance", "close"], "--distance 'close': choose from any, near, far"),
            (["--op", "bxor"], "--op bxor needs an integer --type"),
            (["-t", "bfloat16", "-o", "prod"], "--type bfloat16 takes --op sum, min or max"),
            (["--op"], "--op needs a value"),
            (["--fast"], "unknown option '--fast'"),
            (["-x"], "unknown option '-x'"),
            (["1024"], "unexpected argument '1024'"),
        ):
            with self.subTest(words):
                job = self.alone(*words)
                self.assertEqual((job.status, job.stdout), (2, ""))
                self.assertIn(message, job.stderr)

    def test_no_gpu_is_named(self):
        job = self.alone("--memory", "device", CUDA_VISIBLE_DEVICES="")
        self.assertEqual(job.status, 1)
        self.assertRegex(job.stderr, "needs the NVIDIA driver|cuInit failed")


class InstalledPrograms(JobCase):
    NAMES = "xhd-bench", "xhd-info", "xhd-tune"

    def answer(self, name, option):
        """Needs no mpirun, which a login node may forbid."""
        return self.execute([BUILD / "tools" / name, option], env={"PATH": "/usr/bin:/bin"}).stdout

    def test_version(self):
        version = xhd_version()
        for name in self.NAMES:
            self.assertEqual(self.answer(name, "--version"), f"{name} {version}\n")

    def test_the_man_pages_have_the_same_options(self):
        for name in self.NAMES:
            page = (SOURCE / f"docs/man/{name}.1").read_text().replace("\\-", "-")
            self.assertCountEqual(
                re.findall(r"(?m)^\.TP\n.*?(--[\w-]+)", page),
                re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", self.answer(name, "--help")),
            )


class Scripts(JobCase):
    def test_help_and_bad_usage(self):
        for name in ("gpu-check", "install-packages", "quickstart"):
            with self.subTest(name):
                job = self.execute([TOOLS / name, "--help"], cwd="/")
                self.assertTrue(job.stdout.startswith(f"Usage: tools/{name} "))
                job = self.execute([TOOLS / name, "quickly"], check=False)
                self.assertEqual(job.status, 2)
                self.assertRegex(job.stderr, f"^{name}: .*'quickly'")

    def install_packages(self, mocks, *words):
        """Runs with a PATH in which the mocks are the only package tools."""
        folder = self.folder_of(mocks)
        for name in ("bash", "dirname", "env", "realpath", "true"):
            (folder / name).symlink_to(shutil.which(name))
        command = [TOOLS / "install-packages", *words]
        return self.execute(command, env={"PATH": folder}, cwd=self.scratch(), check=False)

    def test_only_missing_packages_are_installed(self):
        query = (
            "case $4 in libtool) echo config-files ;; gfortran) exit 1 ;; *) echo installed; esac"
        )
        needs_update = "case $* in *update) : >lists ;; *) [ -e lists ] ;; esac"
        for behaviour, words, status, calls in (
            ("true", [], 0, ["libtool"]),
            ("true", ["--test"], 0, ["libtool gfortran"]),
            (needs_update, [], 0, ["libtool", "update", "libtool"]),
            ("false", [], 1, ["libtool", "update", "libtool"]),
        ):
            with self.subTest(behaviour=behaviour, words=words):
                log = self.scratch() / "log"
                apt = f'echo "$*" >>{log}; {behaviour}'
                mocks = {"dpkg-query": query, "apt-get": apt, "sudo": 'exec "$@"'}
                self.assertEqual(self.install_packages(mocks, *words).status, status)
                made = re.findall(r"(?m)^.*(?:-recommends |Timeout=\d+ )(.*)$", log.read_text())
                self.assertEqual(made, calls)

    def test_nothing_happens_when_no_package_is_missing(self):
        job = self.install_packages({"dpkg-query": "echo installed", "apt-get": "false"}, "--test")
        self.assertEqual((job.status, job.stdout, job.stderr), (0, "", ""))

    def test_without_apt_the_packages_are_named(self):
        job = self.install_packages({})
        self.assertEqual(job.status, 3)
        self.assert_holds(job.stderr, "no apt", "libopenmpi-dev")


class Runner(JobCase):
    """test/run, beside a module of its own whose tests fail."""

    MODULE = """
import os, unittest
class Sums(unittest.TestCase):
    def test_short(self):
        self.fail(f"seed {os.environ['XHD_TEST_SEED']} in {os.environ['XHD_BUILD']}")
    def test_short_and_long(self):
        self.fail()
"""

    def setUp(self):
        self.folder = self.scratch() / "the tests"
        self.folder.mkdir()
        for name in "run", "harness.py", "sample.txt":
            shutil.copy(TEST_DIR / name, self.folder)
        (self.folder / "test_broken.py").write_text(self.MODULE)

    def test_a_failure_prints_the_command_that_reruns_it_alone(self):
        build = self.scratch() / "my build"
        build.symlink_to(BUILD)
        wrapper = self.folder_of({"with": 'echo wrapped; exec "$@"'}) / "with"
        words = [self.folder / "run", "--seed", 7, *["--sanitized"] * SANITIZED]
        job = self.execute(
            words, env={"XHD_BUILD": build, "XHD_TEST_WRAPPER": wrapper}, check=False
        )
        self.assertIn("0 passed, 2 failed", job.stdout)
        (command,) = re.findall(r"(?m)To rerun it: (.* broken.Sums.short)$", job.stdout)
        job = self.execute(["sh", "-c", command], check=False)
        self.assert_holds(job.stdout, "wrapped", f"seed 7 in {build}", "0 passed, 1 failed")
