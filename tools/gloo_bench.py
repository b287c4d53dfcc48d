# SPDX-License-Identifier: BSD-3-Clause
"""Times Gloo's allreduce through torch.distributed, by the method of xhd-bench, for tools/compare.

mpirun starts the ranks on test/with-hosts, but they make no MPI call.
"""

import argparse
import os
import time

import torch
from torch import distributed

CALLS_PER_WARMUP = 10


def combined(value: float, op: distributed.ReduceOp) -> float:
    tensor = torch.tensor([value], dtype=torch.float64)
    distributed.all_reduce(tensor, op)
    return float(tensor)


def time_calls(vector: torch.Tensor, calls: int) -> float:
    """The seconds inside the calls. The input is written anew for each, as Gloo overwrites it."""
    seconds = 0.0
    for _ in range(calls):
        vector.fill_(distributed.get_rank())
        distributed.barrier()
        start = time.perf_counter()
        distributed.all_reduce(vector)
        seconds += time.perf_counter() - start
        distributed.barrier()
        if not vector.eq(sum(range(distributed.get_world_size()))).all():
            raise SystemExit("gloo_bench: a sum is wrong")
    return seconds


def latency(size: int, options: argparse.Namespace) -> float:
    """In microseconds: the mean over the calls and then the mean or the most over the ranks."""
    vector = torch.empty(size // 4)
    start = time.perf_counter()
    time_calls(vector, 1)
    each = combined(time.perf_counter() - start, distributed.ReduceOp.MAX)
    calls: int = max(1, min(options.iterations, int(options.time_cap / each)))
    time_calls(vector, calls // CALLS_PER_WARMUP)
    own = 1e6 * time_calls(vector, calls) / calls
    if options.slowest:
        return combined(own, distributed.ReduceOp.MAX)
    return combined(own, distributed.ReduceOp.SUM) / int(distributed.get_world_size())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-s", "--sizes", required=True, metavar="MIN:MAX", help="in bytes")
    parser.add_argument("-f", "--factor", type=int, default=2)
    parser.add_argument("-i", "--iterations", type=int, default=100)
    parser.add_argument("-c", "--time-cap", type=float, default=1, metavar="SECONDS")
    parser.add_argument("-C", "--collective", choices=["allreduce"])
    parser.add_argument("--fresh", action="store_true", help="the data always is")
    parser.add_argument("--slowest", action="store_true", help="give the slowest rank's time")
    options = parser.parse_args()
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", "tcp://h1:29500", rank=rank, world_size=ranks)
    size, most = map(int, options.sizes.split(":"))
    while size <= most:
        microseconds = latency(size, options)
        if rank == 0:
            print(size, f"{microseconds:.3f}", flush=True)
        size *= max(options.factor, 2)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
