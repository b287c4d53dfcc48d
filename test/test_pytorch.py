# SPDX-License-Identifier: BSD-3-Clause
"""The back end for PyTorch, as pip installs it, run from outside the checkout.

The programs are in pytorch/. Importing PyTorch takes seconds, so a job runs several scenarios.
"""

import functools
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import threading

from harness import (
    ALGORITHM,
    MEMORY,
    OVER_TCP,
    PLACE,
    REAL_GPU,
    SOURCE,
    TEST_DIR,
    TRANSPORTS,
    Case,
    needs,
    on_gpu,
    unsanitized,
)

WITH_TORCH = TEST_DIR / "with-torch"
OLD_RELEASE = "2.1"
COLLECTIVES = {
    *("iallreduce", "ireduce", "ireduce_scatter", "ireduce_scatter_block", "ibcast", "ibarrier"),
    *("iallgather", "iallgatherv", "igather", "iscatter", "ialltoall", "ialltoallv"),
}

_installing = threading.Lock()


@functools.cache
def _install():
    folder = tempfile.TemporaryDirectory(prefix="xhd-")
    pip = [WITH_TORCH, "python", "-m", "pip", "install", "--no-deps", "--target", folder.name]
    result = subprocess.run([*pip, SOURCE / "python"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder


def installed_package():
    with _installing:
        return _install().name


class ScenarioCase(Case):
    def run_scenarios(self, ranks, program, scenarios, **keywords):
        job = self.launch(ranks, TEST_DIR / "pytorch" / program, *scenarios.split(), **keywords)
        for name in scenarios.split():
            self.assertIn(f"passed: {name}\n", job.stdout)
        self.assertEqual(job.notes(), [])
        return job


@unsanitized
@needs(lambda: "XHD_TEST_WRAPPER" not in os.environ)  # PyTorch is installed for the system's MPI
class Torch(ScenarioCase):
    def launch(self, ranks, *arguments, release=None, hosts=(), check=True, **job):
        wrapper = [WITH_TORCH, *["--release", release] * bool(release)]
        self.execute([*wrapper, "true"], timeout=900)
        command = self.mpirun_command(ranks, ["python", "-B", *arguments], **job)
        env = {"PYTHONPATH": installed_package(), "GLOO_SOCKET_IFNAME": "wire" if hosts else "lo"}
        return self.execute(
            [*wrapper, *hosts, *command], env=env, cwd=self.scratch(), timeout=400, check=check
        )


class Calls(Torch):
    def check(self, ranks, scenarios, transports, **keywords):
        job = self.run_scenarios(ranks, "calls.py", scenarios, **keywords).of(None)
        self.assertEqual(COLLECTIVES - {row.collective for row in job.rows(0)}, set())
        self.assertIn(transports, job.of("iallreduce").column(TRANSPORTS))
        for facts in job.facts("compared"):
            self.assertEqual(facts["kinds"], 20)
        return job

    def test_2_ranks(self):
        self.check(2, "against_gloo", "shm")

    def test_3_ranks_over_tcp(self):
        job = self.check(3, "against_gloo", "pml", xhd={"node_size": 1}, mca=OVER_TCP)
        self.assertIn("halving-doubling", job.of("iallreduce").column(ALGORITHM))

    def test_5_ranks_and_subgroups(self):
        self.check(5, "against_gloo subgroups", "shm")

    def test_works_and_refusals(self):
        scenarios = """nonblocking futures_resolve_alone independent_groups lifetime
            barrier_ends_earlier_calls coalescing_on_a_device functional_collectives odd_tensors
            refusals huge groups_come_and_go thread_sleeps finalize_by_hand"""
        self.assertGreater(
            self.run_scenarios(3, "works.py", scenarios).of("iallreduce").calls(), 60
        )

    def test_cuda(self):
        job = self.run_scenarios(
            2, "devices.py", "reductions movements", cuda=True, xhd={"device_threshold": "64k"}
        )
        self.assertEqual(job.of("iallreduce").column(PLACE), {"reduce-on-device"})
        for name in "iallreduce", "ireduce_scatter_block", "iallgather", "ialltoall":
            self.assertIn("cuda", job.of(name).column(MEMORY))


class Training(Torch):
    def check(self, ranks, scenarios, **keywords):
        job = self.run_scenarios(ranks, "training.py", scenarios, **keywords)
        self.assertGreater(job.of("iallreduce").calls(), 100)
        return job

    def test_ddp_zero_and_fsdp(self):
        job = self.check(3, "ddp ddp_options uneven_inputs zero fsdp fully_shard")
        self.assertGreater(job.of("ireduce_scatter_block").calls(), 100)

    def test_an_old_pytorch(self):
        self.check(2, "ddp uneven_inputs zero", release=OLD_RELEASE)
        self.run_scenarios(2, "calls.py", "sample", release=OLD_RELEASE)

    def test_example(self):
        job = self.launch(2, SOURCE / "examples/train.py")
        losses = [float(loss) for loss in re.findall(r"(?m)^step \d+: loss (\S+)$", job.stdout)]
        self.assertEqual(len(losses), 6)
        self.assertLess(losses[-1], losses[0] / 10)
        gradients = 4 * (32 * 256 + 256 + 256 + 1)
        moved = sum(row.bytes for row in job.of("iallreduce").rows(0))
        self.assertEqual(moved, 100 * gradients + 6 * 4)


@on_gpu
@unsanitized
@needs(lambda: REAL_GPU)
class OnGpu(ScenarioCase):
    """With the node's own CUDA build of PyTorch, since none runs on the stand-in driver."""

    def launch(self, ranks, *arguments):
        if not all(map(importlib.util.find_spec, ("torch", "mpi4py"))):
            self.skipTest(f"{sys.executable} lacks PyTorch or mpi4py")
        env = {"PYTHONPATH": SOURCE / "python", "XHD_TEST_DEVICE": "cuda:0"}
        env["GLOO_SOCKET_IFNAME"] = "lo"
        return self.mpirun(ranks, [sys.executable, "-B", *arguments], cuda=True, env=env)

    def assert_on_gpu(self, job, *collectives):
        for name in collectives:
            self.assertIn("cuda", job.of(name).column(MEMORY), name)

    def test_calls(self):
        self.own_gpus = True
        job = self.run_scenarios(2, "calls.py", "sample")
        self.assert_on_gpu(job, *COLLECTIVES - {"ibarrier"})
        self.assertIn("cuda-ipc", job.of("iallreduce").column(TRANSPORTS))

    def test_ddp(self):
        job = self.run_scenarios(2, "training.py", "ddp ddp_options uneven_inputs")
        self.assert_on_gpu(job, "iallreduce", "ibcast")

    def test_zero_and_fsdp(self):
        self.own_gpus = True
        job = self.run_scenarios(2, "training.py", "zero fsdp fully_shard")
        self.assert_on_gpu(job, "ireduce_scatter_block", "iallgather")


class Benchmark(Torch):
    def test_between_hosts(self):
        """Gloo's ranks meet in the store, which they find by rank 0's host name."""
        job = self.launch(
            2,
            *(SOURCE / "tools/torch_bench.py", "all_reduce", "--most-bytes=64", "--turn-time=0.01"),
            hosts=[TEST_DIR / "with-hosts", 2],
            options=["--host", "h1,h2"],
            mca=OVER_TCP | dict.fromkeys(["btl_tcp_if_include", "oob_tcp_if_include"]),
        )
        self.assertEqual(re.findall(r"(?m)^ +(\d+)(?: +[\d.]+){3}$", job.stdout), ["4", "16", "64"])
        self.assertEqual(job.of("iallreduce").column(TRANSPORTS), {"pml"})

    def test_ddp(self):
        job = self.launch(2, SOURCE / "tools/torch_bench.py", "ddp", "--turns=1", "--turn-time=0")
        self.assertEqual(re.findall(r"(?m)^(\w+) .* ms", job.stdout), ["xhd", "Gloo", "alone"])
        self.assertGreater(sum(row.bytes for row in job.of("iallreduce").rows(0)), 3 * 25e6)


class Failures(Torch):
    def test_timeouts_disagreement_and_an_early_exit(self):
        scenarios = "timeout disagreement half_started long_message rank_exits"
        job = self.run_scenarios(3, "failures.py", scenarios)
        self.assertTrue(job.errors())

    def test_a_failed_rank_is_named(self):
        job = self.run_scenarios(3, "failures.py", "rank_fails", check=False)
        self.assertEqual((job.status, job.stdout.count("passed")), (1, 2))

    def test_a_failed_rank_ends_the_job(self):
        job = self.launch(2, TEST_DIR / "pytorch/failures.py", "nobody_listens", check=False)
        self.assertEqual((job.status, job.stdout), (1, ""))
        self.assertIn("rank 0 has failed with OSError: the disk is full, and ends", job.stderr)

    def test_bad_starts(self):
        self.run_scenarios(1, "starts.py", "not_selected", mca={"coll": None})
        self.run_scenarios(1, "starts.py", "low_thread_level", xhd={"report": 0})
        job = self.run_scenarios(1, "starts.py", "given_places")
        self.assertEqual(job.of("iallreduce").calls(), 2)
