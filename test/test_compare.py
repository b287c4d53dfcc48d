# SPDX-License-Identifier: BSD-3-Clause
"""tools/compare, with commands that replay known times and with the real benchmark."""

import csv
import math
import os
import re
import shutil
import statistics

from harness import BUILD, PLUGIN_DIR, unsanitized
from job.cases import BENCH, COMPARE, OVER_SHM, SCRIPT_ENV, JobCase, command_line

# How xhd-bench gives up.
TOO_BUSY = "echo 'xhd-bench: cannot keep to --distance near: the machine is too busy' >&2; exit 3"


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
            (["b=expr 600 + 66; sleep 60", "--timeout", 1], "b ran longer than 1 s", "666"),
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
        command = [COMPARE, "--sizes", "4 : 16 B", "--output", folder, *words, "--", "-i", 10]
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
            "name,bytes,median_us,min_us,max_us,median_speedup,min_speedup,max_speedup",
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

    def test_it_takes_both_distances_or_says_why_not(self):
        """A stand-in for mpirun decides whether the cores can be held."""
        rows = "echo 4 1; echo 'xhd: allreduce host '"
        for script, flags in (
            (rows, ["near", "near", "far", "far"]),
            (f'case "$*" in *--distance*) {TOO_BUSY};; esac; {rows}', []),
        ):
            with self.subTest(flags):
                folder = self.scratch()
                path = f"{self.folder_of({'mpirun': script})}:{os.environ['PATH']}"
                job = self.compare(folder, "--peers", "sm", PATH=path)
                table = (folder / "table.txt").read_text()
                self.assertEqual(re.findall(r"--distance (\w+)", table), flags)
                self.assertEqual("not controlled: the machine is too busy" in job.stdout, not flags)

    def test_bad_usage_is_named(self):
        for *words, message in (
            ("--against", self.scratch(), "no build of xhd"),
            ("--ranks", 6, "--distance", "far", "needs xhd-bench on 2 ranks"),
            ("--osu", BENCH, "give --osu-mpich"),
            ("--peers", "nccl", "choose from default"),
        ):
            with self.subTest(words):
                job = self.compare(self.scratch(), *words, check=False)
                self.assertEqual(job.status, 2)
                self.assertIn(message, job.stderr)
