# SPDX-License-Identifier: BSD-3-Clause
"""Importing this module registers the back end "xhd" with torch.distributed.

    import xhd.torch
    torch.distributed.init_process_group("xhd")     # under mpirun --mca coll xhd

MPI starts only in init_process_group, since a data loader's spawned workers import the program too.
"""

import os
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import _rendezvous_handlers

_from_environment = _rendezvous_handlers["env"]


def _rendezvous(
    url: str, timeout: timedelta = dist.default_pg_timeout, **options: Any
) -> Iterator[tuple[dist.Store, int, int]]:
    """PyTorch's default, env://. Where that would lack a variable, MPI gives the answers."""
    given = {name: values[0] for name, values in parse_qs(urlparse(url).query).items()}
    needed = "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"
    missing = [name for name in needed if not (os.environ.get(name) or name.lower() in given)]
    if not missing:
        yield from _from_environment(url, timeout=timeout, **options)
        return

    from xhd import libxhd
    from xhd.torch import job, store

    try:
        world = job.join()
    except libxhd.NotSelectedError as error:
        raise ValueError(f"{error}. Other back ends need {', '.join(missing)} to be set") from None
    job.require_place(int(given.get("rank", world.rank)), int(given.get("world_size", world.size)))
    yield store.connect(world, timeout), world.rank, world.size


def _create_group(options: Any, backend_options: object) -> dist.ProcessGroup:
    from xhd.torch import group, job

    if backend_options is not None:
        raise ValueError("xhd: there are no pg_options: give xhd's parameters to mpirun")
    job.join()
    ranks = tuple(options.global_ranks_in_group)
    if not ranks:
        job.require_place(options.group_rank, options.group_size)
        ranks = tuple(range(options.group_size))
    return group.ProcessGroup(ranks, options.group_id, options.timeout)


_rendezvous_handlers["env"] = _rendezvous
_devices = {"devices": ["cpu", "cuda"]} if torch.__version__ >= "2.1" else {}
dist.Backend.register_backend("xhd", _create_group, extended_api=True, **_devices)
