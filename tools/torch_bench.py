# SPDX-License-Identifier: BSD-3-Clause
"""Races the back end "xhd" against Gloo through torch.distributed. Start it with mpirun.

Both run in the same job, in alternating turns. A time is the median over the turns of the slowest
rank's mean. Every rank computes with one thread.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import xhd.torch  # noqa: F401
from torch import nn

LAYERS, WIDTH = 6, 1024  # 25.2 MB of gradients
MOST_CALLS = 2000  # in a turn

# Makes one call or step, and returns its seconds.
Trial = Callable[[], float]


def slowest(seconds: float) -> float:
    tensor = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return float(tensor)


def race(trials: list[Trial], options: argparse.Namespace) -> list[list[float]]:
    """The seconds of each trial in each turn."""

    def turn(trial: Trial, calls: int) -> float:
        return slowest(sum(trial() for _ in range(calls)) / calls)

    def calls_in_turn(trial: Trial) -> int:
        calls = 1
        while calls < MOST_CALLS and turn(trial, calls) * calls < options.turn_time / 2:
            calls *= 2
        return calls

    counts = [calls_in_turn(trial) for trial in trials]
    turns = [list(map(turn, trials, counts)) for _ in range(options.turns)]
    return [list(times) for times in zip(*turns, strict=True)]


def all_reduce_trial(group: dist.ProcessGroup, size: int) -> Trial:
    tensor, total = torch.empty(size // 4), sum(range(group.size()))

    def trial() -> float:
        tensor.fill_(group.rank())
        start = time.perf_counter()
        dist.all_reduce(tensor, group=group)
        seconds = time.perf_counter() - start
        if tensor[0] != total or tensor[-1] != total:
            raise SystemExit("torch_bench: a sum is wrong")
        return seconds

    return trial


def step_trial(group: dist.ProcessGroup | None, options: argparse.Namespace) -> Trial:
    """Without a group, each rank trains alone."""
    model: nn.Module = nn.Sequential(
        *(layer for _ in range(LAYERS) for layer in (nn.Linear(WIDTH, WIDTH), nn.Tanh()))
    )
    if group is not None:
        model = nn.parallel.DistributedDataParallel(
            model, process_group=group, bucket_cap_mb=options.bucket_mb
        )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(options.batch, WIDTH)

    def trial() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), inputs).backward()
        optimizer.step()
        return time.perf_counter() - start

    for _ in range(2):  # DDP arranges its buckets anew in the second step
        trial()
    return trial


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def race_all_reduce(groups: list[dist.ProcessGroup], options: argparse.Namespace) -> None:
    say(f"{'bytes':>10} {'xhd, us':>12} {'Gloo, us':>12} {'speed-up':>9}")
    size, ratios = 4, []
    while size <= options.most_bytes:
        trials = [all_reduce_trial(group, size) for group in groups]
        ours, theirs = map(statistics.median, race(trials, options))
        ratios.append(theirs / ours)
        say(f"{size:10} {1e6 * ours:12.1f} {1e6 * theirs:12.1f} {ratios[-1]:9.2f}")
        size *= 4
    say(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def race_ddp(groups: list[dist.ProcessGroup], options: argparse.Namespace) -> None:
    results = race([step_trial(group, options) for group in (*groups, None)], options)
    for name, seconds in zip(("xhd", "Gloo", "alone"), results, strict=True):
        times = [1e3 * each for each in seconds]
        say(f"{name:5} {statistics.median(times):8.1f} ms ({min(times):.1f} to {max(times):.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("race", choices=["all_reduce", "ddp"])
    add("--most-bytes", type=int, default=64 << 20, help="of an all_reduce (default 64 MiB)")
    add("--batch", type=int, default=64, help="samples of a rank in a DDP step (default 64)")
    add("--bucket-mb", type=float, default=25, help="DDP's bucket_cap_mb (default 25)")
    add("--turns", type=int, default=7, help="of each back end (default 7)")
    add("--turn-time", type=float, default=0.2, metavar="SECONDS", help="(default 0.2)")
    options = parser.parse_args()
    if options.most_bytes < 4 or min(options.batch, options.bucket_mb, options.turns) <= 0:
        parser.error("--most-bytes must be at least 4, and the other numbers above 0")

    torch.set_num_threads(1)
    dist.init_process_group("xhd")
    groups = [dist.new_group(), dist.new_group(backend="gloo")]
    (race_ddp if options.race == "ddp" else race_all_reduce)(groups, options)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
