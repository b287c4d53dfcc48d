# SPDX-License-Identifier: BSD-3-Clause
"""xhd-info, xhd-tune and xhd-scale, as a user runs them."""

import json
import re

from harness import BUILD, KIB, MIB, PLUGIN_DIR, built_with_cuda, on_gpu, unsanitized
from job.cases import BENCH, END_AT_ONCE, OVER_SHM, SCRIPT_ENV, JobCase
from operations import BLOCKING
from rdma.guest import RdmaCase
from sweeps import for_each

INFO, TUNE, SCALE = (BUILD / "tools" / f"xhd-{name}" for name in ("info", "tune", "scale"))
FOUND = SCRIPT_ENV | {"OMPI_MCA_opal_mca_base_component_path": f"{PLUGIN_DIR}:SYSTEM_DEFAULT"}


def checks_of(job):
    return {check["name"]: check for check in json.loads(job.stdout)["checks"]}


@unsanitized  # ompi_info and Python cannot load such a build
class Info(JobCase):
    def test_the_screen_says_where_the_plugin_is(self):
        job = self.execute([INFO], env=SCRIPT_ENV)
        self.assertRegex(job.stdout, r"(?m)^xhd \S+ on .*: Open MPI \d.*coll/xhd \d")
        self.assertRegex(job.stdout, r"(?m)^shared memory +on")
        self.assertRegex(
            job.stdout, rf"(?s)plugin +OFF.*cure: export.*={PLUGIN_DIR}:SYSTEM_DEFAULT"
        )
        self.assertLessEqual(len(job.stdout.splitlines()), 30)

    @on_gpu
    def test_device_paths_are_tried(self):
        job = self.execute([*self.cuda_wrapper(), INFO, "--json"], env=FOUND)
        checks = checks_of(job)
        for name in "plugin", "shared memory", "GPU 0 kernels", "GPU 0 IPC":
            self.assertTrue(checks[name]["on"], checks[name])
        self.assertRegex(json.loads(job.stdout)["gpus"][0]["pci"], r"^\w+:\w\w:\w\w\.\d$")

    @for_each(
        {
            "kernels": ({"FAKE_CUDA_CORRUPT": "launch"}, "GPU 0 kernels", "self-test"),
            "ipc": ({"FAKE_CUDA_FAIL": "cuIpcOpenMemHandle"}, "GPU 0 IPC", "cuIpcOpenMemHandle"),
            "shm": (None, "shared memory", "shmget"),
        }
    )
    def test_what_is_off_has_a_cause_and_a_cure(self, fault, name, cause):
        env = FOUND | (fault or self.preloading("no_segments")) | {"FAKE_CUDA_DEVICES": 1}
        check = checks_of(self.execute([*self.cuda_wrapper(), INFO, "--json"], env=env))[name]
        self.assertFalse(check["on"])
        self.assertIn(cause, check["detail"])
        self.assertGreater(len(check["cure"]), 20)

    @for_each({"host": ("host",), "cuda": ("cuda",)})
    def test_explain_foretells_the_report(self, memory):
        """Groups of two stand in for the nodes."""
        settings = {"device_threshold": "64k", "node_size": 2, "link": "pml"}
        env = FOUND | {f"OMPI_MCA_coll_xhd_{name}": value for name, value in settings.items()}
        words = ["--explain", "--ranks", " 4", "--collective", "All", "--json"]
        paths = json.loads(self.execute([INFO, *words], env=env).stdout)["paths"]
        self.assertCountEqual({path["collective"] for path in paths}, BLOCKING)
        # Each size is timed once and checked once, and gives all ranks equal blocks.
        sizes = [16 << 2 * step for step in range(9)]
        foretold = {}
        for path in paths:
            words = " ".join(path[word] for word in ("memory", "algorithm", "transports", "place"))
            calls = 2 * sum(path["from"] <= size <= path["to"] for size in sizes)
            foretold |= (
                {(path["collective"], words): calls} if path["memory"] == memory and calls else {}
            )
        names = ",".join(name for name in BLOCKING if name != "barrier")
        bench = [BENCH, "-C", names, "-s", "16:1m", "-f", 4, "-i", 1, "-w", 0]
        bench += ["-m", "host" if memory == "host" else "device"]
        job = self.mpirun(4, bench, xhd=settings, cuda=memory == "cuda")
        self.assertEqual(
            {(row.collective, row.path): row.calls for row in job.of(None).rows(0)}, foretold
        )
        self.assertGreaterEqual(len(foretold), 2 * len(BLOCKING))

    def test_explain_prints_the_chosen_collectives(self):
        job = self.execute([INFO, "--explain", "--collective", "MPI_Scan, barrier"], env=FOUND)
        self.assertEqual(re.findall(r"(?m)^(\w+):$", job.stdout), ["scan", "barrier"])
        self.assertRegex(job.stdout, r"\nbarrier:\nhost +exchange +shm +\S+\n\Z")

    def test_explain_takes_a_large_cluster(self):
        words = ["--explain", "--ranks", 65536, "--nodes", 8192, "--link", "XGDR"]
        job = self.execute([INFO, *words], env=FOUND)
        self.assertRegex(job.stdout, r"cuda .* 1 GiB +slices\+halving-doubling +cuda-ipc\+xgdr")

    def test_bad_usage_is_named(self):
        for *words, message in (
            ("--ranks", 4, "go with --explain"),
            ("--explain", "--collective", "iscan", "'iscan': choose from allreduce, reduce"),
            ("--explain", "--ranks", "many", "'many'"),
            ("--explain", "--nodes", 3, "only 2 ranks"),
        ):
            job = self.execute([INFO, *words], check=False)
            self.assertEqual(job.status, 2)
            self.assertIn(message, job.stderr)


@unsanitized
class InfoOverRdma(RdmaCase):
    def test_ports_and_gpudirect(self):
        env = {name: value for name, value in FOUND.items() if name != "OMPI_MCA_btl"}
        env |= {"FAKE_CUDA_DEVICES": 1, "FAKE_CUDA_GPUDIRECT": "peermem"}
        env |= {"OMPI_MCA_btl": "^ofi,openib,tcp,uct", "OMPI_MCA_btl_xgdr_devices": "rxe0"}
        job = self.execute([*self.cuda_wrapper(), INFO, "--json"], env=env, timeout=300)
        facts, checks = json.loads(job.stdout), checks_of(job)
        states = [checks[name]["on"] for name in ("RDMA (xgdr)", "GPU 0 dma-buf", "GPU 0 peermem")]
        self.assertEqual(states, [True, False, True])
        self.assertIn("lacks it", checks["GPU 0 dma-buf"]["detail"])
        self.assertEqual(facts["gpus"][0]["nearest_port"], "rxe0:1")
        port = facts["ports"][0]
        used = [gid["gid"] for gid in port["gids"] if gid["index"] == port["used_gid"]]
        self.assertEqual((port["state"], used), ("active", ["192.0.2.1"]))


class Tune(JobCase):
    own_gpus = True

    def tune(self, file, *words, ranks=2, **job):
        return self.mpirun(ranks, [TUNE, "--time", "300 ms", *words, file], mca=END_AT_ONCE, **job)

    def settings_in(self, file):
        return dict(re.findall(r"(?m)^coll_xhd_(\w+)=(\w+)$", file.read_text()))

    def test_its_file_is_obeyed_by_mpirun(self):
        file = self.scratch() / "my.conf"
        job = self.tune(file, "--host-only", xhd={"node_short_size": "3k"})
        self.assertRegex(job.stdout, r"\[3/3\] streaming_size +\.{3}")
        self.assertEqual(job.of("allreduce").paths(), set(OVER_SHM))
        self.assertEqual({row.collective for row in job.of(None).rows(0)}, set(BLOCKING))
        settings = self.settings_in(file)
        self.assertEqual(set(settings), {"node_short_size", "node_chunk_size", "streaming_size"})

        # Whatever was chosen, the switch between the two algorithms shows it.
        limit = int(settings["node_short_size"].removesuffix("k")) * KIB
        bench = [BENCH, "-s", f"{limit}:{2 * limit}", "-i", 1, "-w", 0]
        job = self.mpirun(2, bench, options=["--tune", file])
        self.assertEqual([row.bytes // row.calls for row in job.rows(0)], [limit, 2 * limit])

    @unsanitized
    def test_links_and_gpus_have_settings_of_their_own(self):
        file = self.scratch() / "xhd.conf"
        job = self.tune(file, "--host-only", xhd={"node_size": 1})
        self.assertEqual(
            set(self.settings_in(file)), {"link_short_size", "link_chunk_size", "segment_size"}
        )
        if built_with_cuda():
            job = self.tune(file, "--force", cuda=True)
            self.assertIn("device_threshold", self.settings_in(file))
            self.assertIn("cuda direct cuda-ipc reduce-on-device", job.paths())
            self.assertEqual(list(file.parent.iterdir()), [file])

    def test_it_refuses_before_it_measures(self):
        file = self.scratch() / "xhd.conf"
        file.write_text("mine")
        for job, message in (
            (self.tune(file, check=False), "give --force"),
            (self.tune(file.parent / "no/file", check=False), "No such file"),
            (self.tune(file, "-f", ranks=1, check=False), "one rank"),
            (self.tune(file, "-f", xhd={"priority": -1}, check=False), "--mca coll xhd"),
            (self.tune(file, "-t", "soon", check=False), "soon"),
        ):
            self.assertNotEqual(job.status, 0)
            self.assertRegex(job.stderr, f"xhd-tune: .*{message}")
            self.assertEqual((job.stdout, file.read_text()), ("", "mine"))


class Scale(JobCase):
    def rows(self, *words):
        """Nodes, ranks, rounds, peers, vectors sent, window, time and share of the bound."""
        lines = re.findall(r"(?m)^\| \d.*", self.execute([SCALE, *words]).stdout)
        return [[float(word) for word in re.findall(r"[\d.]+", line)] for line in lines]

    def test_a_slow_link_sets_the_time(self):
        rows = self.rows("--mbit", 100, "--size", "64m", 16, "12x4", 4096)
        self.assertEqual([row[2:4] for row in rows], [[8, 4], [6, 4], [24, 12]])
        for nodes, ranks, _, _, sent, _, time, share in rows:
            vectors = 2 * (nodes - 1) / nodes
            self.assertAlmostEqual(sent, vectors, delta=0.006)
            self.assertAlmostEqual(time / (vectors * 64 * MIB / ranks / 12500), 1, delta=0.01)
            self.assertGreaterEqual(share, 99)

    def test_a_long_latency_lets_one_window_through_in_all_rounds(self):
        ((*_, rounds, _, _, window, time, _),) = self.rows("--tcp", "--latency", 100000, 8)
        self.assertAlmostEqual(time / (256 * MIB / (window * KIB) * rounds * 100), 1, delta=0.05)

    def test_bad_arguments(self):
        for words in ["1"], ["4x0"], ["--size", "big"], ["--rate"]:
            job = self.execute([SCALE, *words], check=False)
            self.assertEqual((job.status, job.stdout), (2, ""))
            self.assertIn(words[-1], job.stderr)
