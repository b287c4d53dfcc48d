# SPDX-License-Identifier: BSD-3-Clause
"""DistributedDataParallel, ZeroRedundancyOptimizer and FSDP, each beside the same run on Gloo."""

import functools
from unittest import mock

import torch
import torch.distributed as dist
from support import DEVICE, RANK, RANKS, raises, run, same
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

STEPS, BATCH, WIDTH = 12, 8, 160


@functools.cache
def gloo():
    return dist.new_group(backend="gloo")


def new_model(dtype=torch.float32, seed=0):
    torch.manual_seed(seed)
    layers = [nn.Linear(16, WIDTH), nn.Tanh()]
    for _ in range(3):
        layers += [nn.Linear(WIDTH, WIDTH), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 1)).to(DEVICE, dtype)


class Data(TensorDataset):
    def __getitem__(self, index):
        if torch.utils.data.get_worker_info():
            with raises(RuntimeError, "a forked process.* cannot communicate"):
                dist.barrier()
        return super().__getitem__(index)


def losses_of(model, optimizer=None, dtype=torch.float32, workers=0, epochs=2):
    """Each epoch forks its workers anew, so the second does while xhd's threads are running."""
    inputs = torch.randn(STEPS * BATCH * RANKS // 2, 16, generator=torch.Generator().manual_seed(1))
    data = Data(inputs.to(dtype), inputs[:, :4].sum(1, keepdim=True).to(dtype))
    forking = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(data, BATCH, sampler=DistributedSampler(data), **forking)
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
    losses = []
    for _ in range(epochs):
        for batch, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(batch.to(DEVICE)), targets.to(DEVICE))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return torch.tensor(losses)


def follows(losses, reference, tolerance=1e-4):
    assert reference[STEPS // 2 :].mean() < 0.7 * reference[: STEPS // 2].mean(), reference
    torch.testing.assert_close(losses, reference, rtol=tolerance, atol=tolerance)


def weights_of(model):
    return torch.cat([each.detach().flatten() for each in model.parameters()])


@mock.patch.object(dist, "_DEFAULT_FIRST_BUCKET_BYTES", 1)  # else old releases use one bucket
def ddp():
    tolerances = {torch.float32: 1e-4, torch.bfloat16: 0.05}
    if torch.__version__ < "2.2":  # whose Gloo cannot broadcast bfloat16
        del tolerances[torch.bfloat16]
    for dtype, tolerance in tolerances.items():
        # The ranks' models differ until DDP has broadcast rank 0's.
        model = DistributedDataParallel(new_model(dtype, RANK), process_group=gloo())
        reference, weights, buckets = losses_of(model, dtype=dtype), [], set()
        for megabytes, workers in (25, 2), (0.1, 0), (0.0001, 0):
            model = DistributedDataParallel(new_model(dtype, RANK), bucket_cap_mb=megabytes)
            follows(losses_of(model, dtype=dtype, workers=workers), reference, tolerance)
            weights.append(weights_of(model))
            buckets.add(len(model.reducer._get_zeros_like_grad_buckets()))
        assert len(buckets) == 3, buckets
        weights.append(weights[0].clone())
        dist.broadcast(weights[-1], 0, gloo())
        same(weights, weights[:1] * 4, f"weights in {dtype}")


def ddp_options():
    def trained(group, hook=None, **options):
        model = DistributedDataParallel(new_model(), process_group=group, **options)
        if hook:
            model.register_comm_hook(*hook(group))
        return losses_of(model)

    def power_sgd(group):
        """Its callbacks start further calls, and wait for their futures."""
        state = powerSGD_hook.PowerSGDState(group, 4, start_powerSGD_iter=2)
        return state, powerSGD_hook.powerSGD_hook

    for options in (
        {"find_unused_parameters": True, "gradient_as_bucket_view": True},
        {"static_graph": True},
        {"hook": lambda group: (group, default_hooks.fp16_compress_hook)},
        {"hook": power_sgd},
    ):
        follows(trained(None, **options), trained(gloo(), **options), 0.01)


def uneven_inputs():
    def trained(group):
        model = DistributedDataParallel(new_model(), process_group=group)
        with model.join():
            losses_of(model, epochs=1 + RANK % 2)
        return weights_of(model)

    torch.testing.assert_close(trained(None), trained(gloo()))


def zero():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    def trained(group):
        model = DistributedDataParallel(new_model(), process_group=group)
        optimizer = ZeroRedundancyOptimizer(
            model.parameters(), torch.optim.SGD, group, lr=0.05, momentum=0.5
        )
        losses = losses_of(model, optimizer)
        optimizer.consolidate_state_dict()
        return losses, optimizer.state_dict()["state"] if RANK == 0 else {}

    (losses, state), (reference, reference_state) = trained(None), trained(gloo())
    follows(losses, reference)
    torch.testing.assert_close(state, reference_state)


@functools.cache
def unsharded_losses():
    return losses_of(DistributedDataParallel(new_model(), process_group=gloo()))


def fsdp():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    model = FullyShardedDataParallel(
        new_model(), auto_wrap_policy=ModuleWrapPolicy([nn.Linear]), device_id=DEVICE
    )
    follows(losses_of(model), unsharded_losses())


def fully_shard():
    from torch.distributed import fsdp
    from torch.distributed.device_mesh import init_device_mesh

    model, mesh = new_model(), init_device_mesh(DEVICE.type, (RANKS,))
    for module in *model[::2], model:
        fsdp.fully_shard(module, mesh=mesh)
    follows(losses_of(model), unsharded_losses())
    # A DTensor calls the group from C++.
    whole = model[0].weight.full_tensor()
    same(whole.chunk(RANKS)[RANK], model[0].weight.to_local())


run(globals())
