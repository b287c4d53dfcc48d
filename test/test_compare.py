# SPDX-License-Identifier: BSD-3-Clause
"""tools/compare, with commands that replay known times and with the real benchmark."""

import csv
import math
import os
import re
import shutil
import statistics
import sys

from harness import BUILD, PLUGIN_DIR, SOURCE, unsanitized
from job.cases import BENCH, COMPARE, OVER_SHM, SCRIPT_ENV, JobCase, command_line

# How xhd-bench gives up.
TOO_BUSY = "echo 'xhd-bench: cannot keep to --distance near: the machine is too busy' >&2; exit 3"


# Stands in for mpirun and xhd-bench. RULE is Python that may change `time`, `check`, `line` and
# `hidden` for a row of `who`, or end the run; `launch` counts the runs of that contestant.
STAND_IN = """
import os, subprocess, sys
from time import sleep
words = sys.argv[[word.endswith("xhd-bench") for word in sys.argv].index(True):]
who = "xhd" if "xhd" in sys.argv else "sm" if "coll_sm_priority" in sys.argv else "default"
who = "floor" if "--floor" in words else "probe" if "copy" in words else who
who = "off" if "coll_xhd_progress" in sys.argv else who
who = "report" if "OMPI_MCA_coll_xhd_report" in os.environ else who
fresh = "--fresh" in words
with open(os.environ["LOG"], "a+") as log:
    print(who, file=log)
    log.seek(0)
    launch = log.read().split().count(who)
print("bytes,latency_us,", flush=True)
for row in subprocess.check_output([*words, "--list"], text=True).split():
    name, size = row.split(":")[0], int(row.split(":")[1])
    time, check, line, hidden = 1, "ok", 40, 0
    exec(os.environ["RULE"])
    more = f",{line}" * ("measured" in words)
    if "--overlap" in words:
        gaps = words[words.index("--gap") + 1] if "--gap" in words else "1"
        gap = float(gaps.split(f"{row}=")[-1].split(",")[0])
        total = gap + (1 - hidden) * time
        more = f",{gap},{total},{total + 1},{hidden}"
    print(f"{size},{time},1,{time + 1},1,{check},{name},1,1{more}", flush=True)
    if who == "report" and name != "scan":
        print(f"xhd: {name} host ", file=sys.stderr)
"""


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


class Commands(JobCase):
    def race(self, *words, check=False):
        return self.execute([COMPARE, *words], check=check)

    def replay(self, name, rounds, log):
        """A command that notes its name in the log and prints the next round's {size: latency}."""
        folder = self.scratch()
        for index, rows in enumerate(rounds, 1):
            lines = [f"{size:<10} {latency:20.2f}   Pass\n" for size, latency in rows.items()]
            (folder / str(index)).write_text("".join(["\n# Size  Avg Latency(us)\n", *lines]))
        return f"{name}=echo {name} >>{log}; cat {folder}/$(grep -c {name} {log})"

    def test_medians_and_ratios(self):
        log = self.scratch() / "log"
        times = {
            "ours": [{4: 1, 2048: 10}, {4: 90, 2048: 8}, {4: 2, 2048: 9}],
            "left": [{4: 8, 2048: 50}, {4: 7, 2048: 40}, {4: 1, 2048: 30}],
            "right": [{4: 9, 2048: 6, 4096: 1}] * 3,
        }
        job = self.race("-r", 3, *(self.replay(*item, log) for item in times.items()), check=True)

        ratios = []
        for size, label in ((4, "4 B"), (2048, "2 KiB")):
            medians = [statistics.median(run[size] for run in runs) for runs in times.values()]
            ratios.append(min(medians[1:]) / medians[0])
            cells = re.search(rf"(?m)^ *{label} (.*)$", job.stdout)[1].split()
            self.assertEqual(cells, [f"{value:.2f}" for value in (*medians, ratios[-1])])
        mean = math.sqrt(math.prod(ratios))
        self.assertIn(f"geometric mean {mean:.2f}, worst {min(ratios):.2f} at 2 KiB", job.stdout)
        self.assertRegex(job.stdout, "left out.*4 KiB")
        turns = log.read_text().split()
        self.assertEqual([set(turns[i : i + 3]) for i in (0, 3, 6)], [set(times)] * 3)

    def test_turns_are_shuffled(self):
        log = self.scratch() / "log"
        self.race(
            "-r", 40, *(f"{name}=echo {name} >>{log}; echo 4 1" for name in "abc"), check=True
        )
        turns = "".join(log.read_text().split())
        orders = {turns[i : i + 3] for i in range(0, len(turns), 3)}
        self.assertEqual({"".join(sorted(order)) for order in orders}, {"abc"})
        self.assertGreater(len(orders), 3, "rotations alone")

    def test_each_distance_is_a_race_of_its_own(self):
        times = {"ours": {"near": 1, "far": 4}, "peer": {"near": 3, "far": 2}}
        scripts = self.folder_of(
            {
                name: "case $2 in near) echo 4 {near};; far) echo 4 {far};; esac".format(**time)
                for name, time in times.items()
            }
        )
        folder = self.scratch()
        words = [*(f"{name}={scripts / name}" for name in times), "--output", folder]
        job = self.race(*words, "--distance", "both", check=True)
        for distance, file in ("near", "times.csv"), ("far", "times-far.csv"):
            ratio = times["peer"][distance] / times["ours"][distance]
            self.assertRegex(job.stdout, rf"cores {distance} .*\n.*\n.*\n *4 B .* {ratio:.2f}\n")
            self.assertEqual(float(rows_of(folder / file)[-1]["median_speedup"]), ratio)

        self.race(*words, "--distance", "far", "--force", check=True)
        self.assertEqual(float(rows_of(folder / "times.csv")[0]["median_us"]), times["ours"]["far"])
        self.assertFalse((folder / "times-far.csv").exists(), "a file of the earlier race")

    def test_a_run_that_loses_its_distance_is_repeated(self):
        for losses, status in (2, 0), (3, 1):
            with self.subTest(losses=losses):
                log = self.scratch() / "log"
                script = f"echo >>{log}; [ $(wc -l <{log}) -gt {losses} ] || {{ {TOO_BUSY}; }}"
                folder = self.folder_of({"bench": f"{script}; echo 4 1"})
                job = self.race("-r1", f"a={folder}/bench", "--distance", "near")
                self.assertEqual((job.status, log.read_text()), (status, "\n" * 3))
        self.assertIn("a lost its distance: the machine is too busy", job.stderr)

    def test_best_times(self):
        log = self.scratch() / "log"
        times = {"ours": [{4: 9}, {4: 2}, {4: 8}], "other": [{4: 5}, {4: 6}, {4: 7}]}
        commands = [self.replay(*item, log) for item in times.items()]
        job = self.race("--best", "-r", 3, *commands, check=True)
        self.assertRegex(job.stdout, r"best of 3 runs\n.*\n *4 B +2.00 +5.00 +2.50\n")

    def test_reads_both_formats_of_the_benchmark(self):
        plain = command_line(self.mpirun_command(2, [BENCH, "-s", "4:8", "-i", 2]))
        expect = f"plain=rank 0: allreduce {OVER_SHM[0]}"
        job = self.race("-r1", f"plain={plain}", f"csv={plain} --csv", "--expect", expect)
        self.assertEqual(job.status, 0)
        self.assertEqual(re.findall(r"(?m)^ *(\d+) B(?: +[\d.]+){3}$", job.stdout), ["4", "8"])
        self.assertIn(OVER_SHM[0], job.stdout)

    def test_a_failed_run_is_an_error_with_its_output(self):
        for words, *messages in (
            (["b=echo 4 1; expr 600 + 66 >&2; exit 7"], "b failed with exit status 7", "666"),
            (["b=expr 600 + 66"], "b printed no 'size latency' row", "666"),
            (["b=echo 4 1; echo 4 2"], "b printed a size twice"),
            (["b=echo 4 0.00"], "b printed a latency of 0"),
            (["b=echo 8 1"], "no size in common"),
            (["b=expr 600 + 66; sleep 60", "--timeout", 1], "b printed nothing for 1 s", "666"),
            (["--expect", "a=^xhd:"], "a printed no line matching '^xhd:'"),
        ):
            with self.subTest(words):
                job = self.race("a=echo 4 1", *words)
                self.assertEqual((job.status, job.stdout), (1, ""))
                self.assert_holds(job.stderr, *messages)

    def test_bad_usage_is_named(self):
        for words, message in (
            (["true"], "'true' needs a name"),
            (["a=true"], "two commands are named 'a'"),
            (["--rounds", 0], "--rounds 0"),
            (["--ranks", 3], "--ranks does not go with commands"),
            (["--output", self.scratch()], "needs two commands"),
            (["--expect", "b=x"], "the names are a"),
            (["--expect", "a=("], "no regular expression"),
        ):
            with self.subTest(words):
                job = self.race("a=true", *words)
                self.assertEqual(job.status, 2)
                self.assertIn(message, job.stderr)


@unsanitized
class BuiltIn(JobCase):
    def compare(self, folder, *words, check=True, **variables):
        command = [COMPARE, "--sizes", "4 : 16 B", "--output", folder, *words]
        command += [*["--"] * ("--" not in words), "-i", 10]
        return self.execute(command, env=SCRIPT_ENV | variables, check=check)

    def commands_in(self, folder):
        return re.findall(r"(?m)^(\w+): (mpirun .*)$", (folder / "table.txt").read_text())

    def test_table_csv_and_plot(self):
        folder = self.scratch() / "it's here"
        words = ["--peers", "Default", "--rounds", 2, "--distance", "any"]
        self.assertIn("geometric mean", self.compare(folder, *words).stdout)
        self.assertIn(OVER_SHM[0], (folder / "table.txt").read_text())
        self.assertEqual((folder / "plots.png").read_bytes()[1:4], b"PNG")
        rows = rows_of(folder / "times.csv")
        self.assertEqual(
            ",".join(rows[0]),
            "name,bytes,median_us,min_us,max_us,median_speedup,min_speedup,max_speedup,"
            "collective,data",
        )
        self.assertEqual(
            [(row["name"], int(row["bytes"])) for row in rows],
            [(name, size) for size in (4, 8, 16) for name in ("xhd", "default", "fastest")],
        )
        self.assertEqual(rows[0]["median_speedup"], "1.000")
        self.assertEqual(["--fresh" in line for _, line in self.commands_in(folder)], [True] * 2)

        again = self.compare(folder, *words, check=False)
        self.assertEqual(again.status, 2)
        self.assertIn("--force", again.stderr)

    def test_another_build_must_run_too(self):
        folder, other = self.scratch(), self.scratch()
        plugin = other / ".libs/mca_coll_xhd.so"
        plugin.parent.mkdir()
        shutil.copy(PLUGIN_DIR / plugin.name, plugin)
        words = ["--against", other, "--ranks", 3, "-r", 1, "--stale", "--force"]
        self.compare(folder, *words)
        commands = dict(self.commands_in(folder))
        self.assertEqual(list(commands), ["xhd", "other"])
        self.assertEqual(
            commands["other"].replace(f"{other}/.libs", f"{BUILD}/.libs"), commands["xhd"]
        )
        self.assertNotIn("--fresh", commands["xhd"])

        plugin.write_text("no library")
        job = self.compare(folder, *words, check=False)
        self.assertEqual(job.status, 1)
        self.assertRegex(job.stderr, "^compare: other ")

    def staged(self, rule, *words, check=True):
        """A race in which STAND_IN runs by that rule. Sets `folder` and `launches`."""
        self.folder, scripts = self.scratch(), self.folder_of({"mpirun": ""})
        (scripts / "mpirun").write_text(f"#!{sys.executable} -S\n{STAND_IN}")
        variables = {"PATH": f"{scripts}:{os.environ['PATH']}", "LOG": scripts / "log"}
        job = self.compare(self.folder, *words, check=check, RULE=rule, **variables)
        self.launches = (scripts / "log").read_text().split()
        return job

    def test_each_collective_has_a_line(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two cores")
        rule = "time = {'default': 32 / size, 'sm': 4, 'floor': 0.5}.get(who, 1 if fresh else 2)"
        words = ["--peers", "default,sm,floor", "--data", "both", "-r", 1, "--distance", "any"]
        job = self.staged(rule, *words, "--", "-C", "bcast,scan")
        # coll/sm has no scan, and the floor is no rival.
        for name, fastest in ("bcast", [4, 4, 2]), ("scan", [8, 4, 2]):
            mean = statistics.geometric_mean(fastest)
            expected = [
                f"| {mean / own:.2f} {2 / own:.2f} 16 B default {2 * mean:.2f}" for own in (1, 2)
            ]
            line = re.search(rf"(?m)^{name} (.*)", job.stdout)[1]
            self.assertEqual(line.split(), " ".join(expected).split())
        self.assertRegex(job.stdout, r"\| fresh data +\| reused buffers\n")
        self.assertIn("xhd took no call of scan\n", job.stdout)
        self.assertEqual(self.launches.count("default"), 2, "one launch for each kind of data")
        self.assertIn("scan, reused buffers:", (self.folder / "table.txt").read_text())
        self.assertEqual((self.folder / "plots.png").read_bytes()[1:4], b"PNG")
        rows = {tuple(row.values()) for row in rows_of(self.folder / "times.csv")}
        self.assertIn(("fastest", "4", *["8.000"] * 3, *["4.000"] * 3, "scan", "reused"), rows)

    def test_the_slowest_rank_may_count_in_place_of_the_mean(self):
        words = ["--peers", "sm", "-r", 1, "--distance", "any", "--time", "slowest"]
        job = self.staged("time = 5 if who == 'sm' else 1", *words)
        self.assertRegex(job.stdout, r"slowest rank, .*\n.*\n *4 B +2.00 +6.00 +3.00\n")

    def test_all_overlap_the_same_gap(self):
        rule = """
time = {"default": 5 * size, "off": 6 * size}.get(who, size)
hidden = {"xhd": 0.75, "default": -0.5}.get(who, 0)
"""
        words = ["--overlap", "sleep", "--peers", "off,default", "-r", 1]
        for choice, gap in (None, 160), ("slowest", 192), ("XHD", 32), ("0.5 ms", 500):
            with self.subTest(choice):
                job = self.staged(rule, *words, *["--gap", choice] * bool(choice))
                tables = [line.split() for line in re.findall(r"(?m)^ *16 B (.*)", job.stdout)]
                totals = [gap + 4, gap + 96, gap + 120]
                expected = [
                    [f"{each:.2f}" for each in (*totals, totals[1] / totals[0])],
                    ["75%", "0%", "-50%"],
                    ["16.00", "96.00", "80.00"],
                    [f"{gap:.2f}"] * 3,
                ]
                self.assertEqual(tables, expected)
                self.assertNotIn("probe", self.launches)
                row = rows_of(self.folder / "times.csv")[-2]
                self.assertEqual((row["name"], row["hidden"]), ("default", "-0.500"))

    def test_overlap_with_the_real_benchmark(self):
        folder = self.scratch()
        job = self.compare(folder, "--overlap", "compute", "--peers", "off,default", "-r", 1)
        self.assertRegex(
            job.stdout, r"is hidden.*\n *size +xhd +off +default\n *4 B( +-?\d+%){3}\n"
        )
        commands = dict(self.commands_in(folder))
        self.assertEqual(
            commands["off"].replace(" --mca coll_xhd_progress off", ""), commands["xhd"]
        )
        self.assertEqual(len({line.split("--gap")[1] for line in commands.values()}), 1)

    MISHAPS = """
time = {"sm": 2, "default": 3}.get(who, 1)
if who == VICTIM and name == "bcast":
    if size == 4: check = "WRONG"
    if size == 8: sys.exit(139)
    if size == 16: sleep(60)
"""

    def test_a_peer_is_left_out_where_it_fails(self):
        words = ["--peers", "default,sm", "-r", 2, "--distance", "any", "--timeout", 2]
        job = self.staged(
            f"VICTIM = 'sm'{self.MISHAPS}", *words, "--", "-C", "reduce,bcast,barrier"
        )
        for cause, size in ("gave a wrong result", 4), ("crashed", 8), ("hung", 16):
            self.assertIn(f"left out: sm {cause} in bcast at {size} B\n", job.stdout)
        means = dict(re.findall(r"(?m)^(\w+) +\| (\d\S+)", job.stdout))
        self.assertEqual(means, {"reduce": "2.00", "bcast": "3.00", "barrier": "2.00"})
        self.assertEqual(self.launches.count("sm"), 3 + 1, "the second round skips those rows")

    def test_xhd_is_never_left_out(self):
        words = ["--peers", "sm", "--distance", "any", "--", "-C", "bcast"]
        job = self.staged(f"VICTIM = 'xhd'{self.MISHAPS}", *words, check=False)
        self.assertEqual(job.status, 1)
        self.assertIn("xhd failed with exit status 139", job.stderr)

    def test_times_are_sorted_by_the_distance_of_the_cores(self):
        rule = """
if (launch + size // 8) % 3 == 0: line = 200
time = {("sm", 40): 3, ("sm", 200): 2, ("xhd", 200): 4}.get((who, line), 1)
"""
        job = self.staged(rule, "--peers", "sm", "-r", 2)
        self.assert_holds(
            job.stdout, "other: a cache line takes 40", "apart: a cache line takes 200"
        )
        for file, ratio in ("times.csv", "3.000"), ("times-far.csv", "0.500"):
            rows = [row for row in rows_of(self.folder / file) if row["name"] == "sm"]
            self.assertEqual(
                [(row["min_speedup"], row["max_speedup"]) for row in rows], [(ratio, ratio)] * 3
            )
        self.assertEqual(self.launches.count("sm"), 6, "one launch in three is far")

    def test_a_distance_that_does_not_come_is_named(self):
        words = ["--peers", "sm", "-r", 1, "--patience", 0.2]
        job = self.staged("", *words)
        self.assertNotIn("far apart", job.stdout)
        self.assertEqual(self.launches.count("sm"), 1, "no wait for a distance that was never seen")
        for distance, status in ("both", 0), ("far", 1):
            job = self.staged("", *words, "--distance", distance, check=False)
            self.assertEqual(job.status, status)
            self.assertIn("cores far apart: too seldom", job.stdout + job.stderr)

    def test_a_busy_machine_has_one_race(self):
        rule = f"if who == 'probe': sys.exit(os.system({TOO_BUSY!r}) >> 8)"
        job = self.staged(rule, "--peers", "sm", "-r", 1)
        self.assertIn("not controlled: the machine is too busy", job.stdout)
        self.assertNotIn("--distance", (self.folder / "table.txt").read_text())

    def test_the_bound_is_the_busiest_links(self):
        """Each is counted here from the blocks that pass between the ranks."""
        hosts = [1, 3, 2]
        homes = [host for host, ranks in enumerate(hosts) for _ in range(ranks)]
        pairs = [(one, other) for one in range(len(homes)) for other in range(len(homes))]
        entering = [(one, homes[other]) for one, other in pairs if homes[one] != homes[other]]
        blocks = {
            "alltoallw": entering,
            "iallgatherv": set(entering),
            "gatherv_init": [(one, 0) for one in range(len(homes)) if homes[one] != 0],
        }
        expected = {
            name: max(sum(to == host for _, to in each) for host in homes)
            for name, each in blocks.items()
        }
        expected |= {"scatter": expected["gatherv_init"], "exscan": 1, "barrier": 0}
        script = (
            f"import standings as s; print([s.least_traffic(n, {hosts}) for n in {list(expected)}])"
        )
        job = self.execute([sys.executable, "-B", "-c", script], cwd=SOURCE / "tools")
        self.assertEqual(job.stdout.strip(), str(list(expected.values())))

    def test_bad_usage_is_named(self):
        for *words, message in (
            ("--against", self.scratch(), "no build of xhd"),
            ("--ranks", 6, "--distance", "far", "needs xhd-bench on 2 ranks"),
            ("--osu", BENCH, "give --osu-mpich"),
            ("--peers", "nccl", "choose from default"),
            ("--peers", "floor", "--ranks", 3, "this race takes"),
            ("--peers", "off", "this race takes"),
            ("--gap", "2ms", "--gap needs --overlap"),
            ("--overlap", "sleep", "--gap", 0, "'0' is no time above 0"),
            ("--overlap", "sleep", "--gap", "soon", "--gap 'soon': give a time such as 2ms, or"),
            ("--overlap", "sleep", "--distance", "far", "does not go with --overlap"),
            ("--overlap", "sleep", "--osu", BENCH, "--overlap needs xhd-bench"),
            ("--overlap", "sleep", "--", "-C", "bcast", "persistent collectives, not bcast"),
            ("--", "--overlap", "sleep", "give --overlap and --gap before the --"),
            ("--patience", -1, "--patience -1"),
            ("--", "-C", "sum", "xhd-bench: --collective 'sum': choose from"),
        ):
            with self.subTest(words):
                job = self.compare(self.scratch(), *words, check=False)
                self.assertEqual(job.status, 2)
                self.assertIn(message, job.stderr)
