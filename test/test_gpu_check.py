# SPDX-License-Identifier: BSD-3-Clause
"""tools/gpu-check and its timing programs, on the stand-ins for the CUDA driver and NCCL."""

import csv
import re
import tarfile

from harness import (
    ALGORITHM,
    BUILD,
    SOURCE,
    TRANSPORTS,
    WITH_OWN_UUID,
    Job,
    built_with_cuda,
    needs,
    needs_cuda_aware,
    on_gpu,
    unsanitized,
)
from job.cases import END_AT_ONCE, SCRIPT_ENV, JobCase
from operations import WITH_DATA

MAPPER = BUILD / "tools/gpu/ipc-mapping"
NCCL_BENCH = BUILD / "tools/gpu/nccl-bench"
NOT_CUDA_AWARE = "is skipped: there is no CUDA-aware Open MPI"


def built_with_nccl() -> bool:
    return 'S["HAVE_NCCL_TRUE"]=""' in (BUILD / "config.status").read_text()


def columns_of(summary: str) -> list[list[str]]:
    """Who ran in each race."""
    return [line.split() for line in re.findall(r"(?m)^ +size +(.*?)(?: +ratio)?$", summary)]


class GpuCheckCase(JobCase):
    def setUp(self) -> None:
        if not built_with_cuda():
            self.skipTest("built without the CUDA Toolkit")

    def gpu_check(self, *words: object, **variables: object) -> Job:
        command = [SOURCE / "tools/gpu-check", *words]
        return self.execute(command, env=SCRIPT_ENV | variables, check=False, timeout=300)

    def rehearse(self, status: int, *words: object, **variables: object) -> str:
        """Returns the summary."""
        job = self.gpu_check("--stand-in", "--benchmark-only", *words, **variables)
        self.assertEqual(job.status, status)
        return job.stdout.partition("== Summary")[2]


class GpuCheck(GpuCheckCase):
    @unsanitized
    def test_it_rehearses_with_launchers_from_an_archive(self) -> None:
        archive = self.scratch() / "mpi.tar.xz"
        log = archive.with_name("log")
        launcher = f'echo "$0" >>{log}; exec "$@"'
        # This peer passes for CUDA-aware, and runs on host buffers so that it need not be.
        peer = f"""echo "$0" >>{log}
            [ "$1" != ompi_info ] || exec echo mpi_built_with_cuda_support:value:true
            exec "$@" --memory host"""
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(self.folder_of({"debian/with": launcher, "peer/with": peer}), ".")
        summary = self.rehearse(0, "--mpi", archive)
        self.assert_holds(summary, "no measurement", "GPU: ", "mapping between two GPUs")
        self.assertEqual(re.findall(r"(?m)^ +(\d+)(?: +[\d.]+){3}$", summary), ["4096", "4194304"])
        self.assertCountEqual(re.findall(r"(?m)^([a-z_]+)(?: +[\d.]+){2}$", summary), WITH_DATA)
        self.assertEqual(len(re.findall(r"allreduce cuda \S+ cuda-ipc reduce-on-d", summary)), 2)
        self.assertEqual(
            summary.count("ucc is skipped: the CUDA-aware Open MPI has no coll/ucc"), 2
        )
        both = ["xhd", "open-mpi"]
        if built_with_nccl():
            self.assertEqual(columns_of(summary), [[*both, "nccl"], both])
            self.assertIn("a GPU for each of the 4 ranks, and the node has 2", summary)
        else:
            self.assertEqual(columns_of(summary), [both, both])
            self.assertIn("nccl is skipped: configure did not find NCCL", summary)
        self.assert_holds(log.read_text(), "/debian/with", "/peer/with")

    @unsanitized
    def test_it_fails_unless_cuda_ipc_ran(self) -> None:
        launchers = self.folder_of({"debian/with": 'exec "$@"', "peer/with": "exit 1"})
        variables = {"OMPI_MCA_coll_xhd_cuda_ipc": 0, "FAKE_CUDA_DEVICES": 1}
        summary = self.rehearse(1, "--mpi", launchers, **variables)
        self.assertEqual(summary.count("FAILED"), 3)
        self.assertEqual(summary.count("never over CUDA IPC"), len(WITH_DATA))
        self.assertEqual(summary.count(NOT_CUDA_AWARE), 4)
        self.assertEqual(summary.count("nccl is skipped"), 2)
        self.assertIn("mapping between two processes on one GPU", summary)

    def test_it_names_what_is_missing(self) -> None:
        for words, variables, message in (
            ([], {"XHD_BUILD": self.scratch()}, "no build in"),
            (["--mpi", self.scratch() / "none"], {}, "no such archive"),
            (["--mpi", __file__], {}, "cannot unpack"),
            (["--mpi", self.scratch()], {}, "no debian/with"),
            ([], {"CUDA_VISIBLE_DEVICES": ""}, "cannot use a GPU"),
        ):
            with self.subTest(message):
                job = self.gpu_check(*words, **variables)
                self.assertEqual(job.status, 1)
                self.assertIn(message, job.stderr)


@needs_cuda_aware
class Peers(GpuCheckCase):
    def test_the_installed_open_mpi_races_although_ucc_crashes(self) -> None:
        """Without the CUDA runtime, which the stand-in cannot run, UCC reads device addresses."""
        summary = self.rehearse(0)
        self.assertEqual([names[:2] for names in columns_of(summary)], [["xhd", "open-mpi"]] * 2)
        self.assertEqual(summary.count("ucc is skipped: a trial run FAILED"), 2)


class OwnUuid(GpuCheckCase):
    @on_gpu
    @unsanitized
    def test_ranks_on_one_gpu_take_the_path_for_a_gpu_each(self) -> None:
        sums = [self.program("mpi/sums"), "random", "counts=2000000", "layouts=device"]
        for variables, algorithm in ({}, "direct"), (WITH_OWN_UUID, "slices"):
            job = self.mpirun(2, sums, cuda=True, rank_env=dict.fromkeys(range(2), variables))
            self.assertEqual(job.column(ALGORITHM), {algorithm})
            self.assertEqual(job.column(TRANSPORTS), {"cuda-ipc"})


class Mapping(GpuCheckCase):
    def test_every_timed_open_makes_a_new_mapping(self) -> None:
        job = self.mpirun(2, [MAPPER, 5, 1, 70001], cuda=True, env={"FAKE_CUDA_STATS": 1})
        self.assertEqual(re.findall(r"(?m)^ +(\d+)(?: +[\d.]+){3}$", job.stdout), ["1", "70001"])
        self.assertCountEqual([rank["ipc_opens"] for rank in job.facts("fake-cuda")], [0, 2 * 6])

    def test_it_says_why_it_fails(self) -> None:
        for ranks, size, env, message in (
            (2, 4096, {"FAKE_CUDA_CORRUPT": "ipc"}, "shows other memory than was exported"),
            (1, 4096, {}, "it needs 2 ranks, and has 1"),
            (1, "4k", {}, "usage: "),
        ):
            with self.subTest(message):
                job = self.mpirun(
                    ranks, [MAPPER, 1, size], cuda=True, env=env, mca=END_AT_ONCE, check=False
                )
                self.assertNotEqual(job.status, 0)
                self.assertIn(message, job.stderr)


@needs(built_with_nccl)
class Nccl(GpuCheckCase):
    def bench(self, *words: str, gpus: int = 2, check: bool = True) -> Job:
        env = {"LD_LIBRARY_PATH": BUILD / "test/gpu_check", "FAKE_CUDA_DEVICES": gpus}
        command = [NCCL_BENCH, "--csv", "--sizes", "4:256k", "--factor", 256, "-i", 2, *words]
        return self.mpirun(2, command, cuda=True, env=env, mca=END_AT_ONCE, check=check)

    def test_no_device_buffer_reaches_mpi_and_the_sums_are_right(self) -> None:
        job = self.bench("--memory", "device", "--in-place")
        rows = [(row["bytes"], row["check"]) for row in csv.DictReader(job.stdout.splitlines())]
        self.assertEqual(rows, [("4", "ok"), ("1024", "ok"), ("262144", "ok")])
        self.assertEqual({path.split()[0] for path in job.paths()}, {"host"})

    def test_it_says_why_it_fails(self) -> None:
        for words, gpus, message in (
            ([], 2, "NCCL needs --memory device"),
            (["--memory", "device", "--op", "max"], 2, "only a float sum"),
            (["--memory", "device"], 1, "ncclCommInitRank failed: invalid usage"),
        ):
            with self.subTest(message):
                job = self.bench(*words, gpus=gpus, check=False)
                self.assertNotEqual(job.status, 0)
                self.assertIn(message, job.stderr)
