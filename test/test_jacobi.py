# SPDX-License-Identifier: BSD-3-Clause
"""examples/jacobi.c, a whole GPU program: xhd runs its collectives, and Open MPI its halos."""

import functools
import itertools
import operator
import struct
from pathlib import Path

from harness import MEMORY, TRANSPORTS, Job, needs_cuda_aware, on_gpu
from job.cases import ACROSS, END_AT_ONCE, JobCase
from sweeps import for_each

RANKS, ROWS, WIDTH, TOLERANCE = 4, 16, 2048, 2e-3

# Open MPI's CUDA IPC is in btl/smcuda, and this makes it name each mapping that it opens.
OWN_IPC = {"btl": "self,smcuda", "rcache_rgpusm_verbose": 10}
OPENED = "cuIpcOpenMemHandle passed"


def in_order(values: list[float]) -> float:
    """Python's own sum makes up for rounding errors."""
    return functools.reduce(operator.add, values)


def relaxed(above: list[float], row: list[float], below: list[float]) -> list[float]:
    points = zip(above, below, row[-1:] + row[:-1], row[1:] + row[:1], strict=True)
    return [(up + down + left + right) / 4 for up, down, left, right in points]


@functools.cache
def solution() -> tuple[int, str]:
    """The number of steps, and the line that the program prints."""
    grid = [[(row * WIDTH + i) % 11 / 7 for i in range(WIDTH)] for row in range(RANKS * ROWS)]
    steps, change = 0, float("inf")
    while change > TOLERANCE:
        old, padded = grid, [[0.0] * WIDTH, *grid, [0.0] * WIDTH]
        grid = list(map(relaxed, padded, padded[1:], padded[2:]))
        moves = [list(map(abs, map(operator.sub, *rows))) for rows in zip(grid, old, strict=True)]
        strips = [moves[rank * ROWS :][:ROWS] for rank in range(RANKS)]
        a, b, c, d = (in_order(list(map(in_order, zip(*rows, strict=True)))) for rows in strips)
        steps, change = steps + 1, ((a + b) + (c + d)) / (ROWS * WIDTH) / RANKS
    digest = 0xCBF29CE484222325
    for (word,) in struct.iter_unpack("Q", struct.pack(f"{len(grid) * WIDTH}d", *sum(grid, []))):
        digest = (digest ^ word) * 0x100000001B3 % 2**64
    return steps, f"{steps} steps, mean change {change:.17g}, grid {digest:016x}\n"


class JacobiCase(JobCase):
    settings = {"device_threshold": "64k", "cold_calls": 0}

    def jacobi(self) -> Path:
        self.cuda_wrapper()  # skips, before the program is found missing
        return self.program("../examples/jacobi").resolve()

    def assert_solved(self, job: Job, memory: str) -> None:
        steps, line = solution()
        self.assertEqual(job.stdout, line)
        self.assertEqual(job.of(None).column(MEMORY), {memory})
        self.assertEqual([job.calls(rank) for rank in range(RANKS)], [steps] * RANKS)
        self.assertEqual((job.of("scatter").calls(), job.of("gather").calls()), (1, 1))
        self.assertEqual(job.stock_rows(), [])
        self.assertEqual(job.notes(), [])


class AnyOpenMpi(JacobiCase):
    def test_on_the_host(self) -> None:
        self.assert_solved(self.mpirun(RANKS, [self.jacobi(), "host"], cuda=True), "host")

    @for_each(
        {
            "without_cuda_support": ("device", "jacobi: this Open MPI is not CUDA-aware"),
            "of_another_word": ("gpu", "jacobi: the only argument is device or host"),
        }
    )
    def test_it_says_why_it_cannot_run(self, word: str, message: str) -> None:
        mca = END_AT_ONCE | {"accelerator": "null"}
        job = self.mpirun(2, [self.jacobi(), word], cuda=True, mca=mca, check=False)
        self.assertEqual((job.status, job.stderr.count(message)), (1, 1))


@needs_cuda_aware
class CudaAware(JacobiCase):
    def solve(self, mca: dict[str, object], gpus: int, *, hosts: bool = False) -> Job:
        options = ["--host", "h1:2,h2:2"] if hosts else []
        command = ["env", f"FAKE_CUDA_DEVICES={gpus}", self.jacobi()]
        words = self.mpirun_command(RANKS, command, cuda=True, mca=mca, options=options)
        job = self.execute([*self.on_hosts(2), *words] if hosts else words)
        self.assert_solved(job, "cuda")
        return job

    def assert_xhd_used_ipc(self, job: Job) -> None:
        for name, rank in itertools.product(("scatter", "gather"), range(RANKS)):
            self.assertEqual(job.of(name).column(TRANSPORTS, rank), {"cuda-ipc"}, (name, rank))

    @on_gpu
    @for_each({"a_gpu_each": (RANKS,), "one_gpu": (1,)})
    def test_beside_open_mpis_ipc(self, gpus: int) -> None:
        job = self.solve(OWN_IPC, gpus)
        self.assert_xhd_used_ipc(job)
        self.assertIn(OPENED, job.stderr)

    @on_gpu
    def test_beside_open_mpis_staging(self) -> None:
        job = self.solve(OWN_IPC | {"btl_smcuda_use_cuda_ipc": 0}, RANKS)
        self.assert_xhd_used_ipc(job)
        self.assertNotIn(OPENED, job.stderr)

    def test_between_nodes(self) -> None:
        job = self.solve(ACROSS | OWN_IPC | {"btl": "self,smcuda,tcp"}, 2, hosts=True)
        self.assertEqual(job.column(TRANSPORTS), {"shm+pml"})
        self.assertEqual(job.of("gather").column(TRANSPORTS, 0), {"cuda-ipc+pml"})
        self.assertIn(OPENED, job.stderr)
