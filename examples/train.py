# SPDX-License-Identifier: BSD-3-Clause
"""Data-parallel training with PyTorch on xhd, on a GPU for each rank if there are any.

A small network learns the sum of its inputs. After `pip install ./python`:

    mpirun --mca coll xhd -np 2 python examples/train.py
"""

import argparse
import os

import torch
import torch.distributed as dist
import xhd.torch  # noqa: F401  (registers the back end)
from torch import nn

INPUTS, WIDTH, BATCH = 32, 256, 64


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small network with DDP on xhd.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()

    dist.init_process_group("xhd")
    device = torch.device("cpu")
    if torch.cuda.is_available():
        local_rank = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", dist.get_rank()))
        device = torch.device("cuda", local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)

    torch.manual_seed(dist.get_rank())
    dtype = getattr(torch, options.dtype)
    network = nn.Sequential(nn.Linear(INPUTS, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    model = nn.parallel.DistributedDataParallel(network.to(device, dtype))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for step in range(1, options.steps + 1):
        inputs = torch.randn(BATCH, INPUTS, device=device, dtype=dtype)
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 20 == 0:
            dist.all_reduce(loss.detach(), dist.ReduceOp.AVG)
            if dist.get_rank() == 0:
                print(f"step {step}: loss {loss.item():.4f}", flush=True)

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
