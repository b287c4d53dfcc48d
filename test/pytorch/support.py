# SPDX-License-Identifier: BSD-3-Clause
"""What the programs in this folder share. Each takes the names of the scenarios to run."""

import contextlib
import os
import re
import sys
import warnings

import torch
import torch.distributed as dist
import xhd.torch  # noqa: F401

RANK, RANKS = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
DEVICE = torch.device(os.environ.get("XHD_TEST_DEVICE", "cpu"))

warnings.simplefilter("ignore", FutureWarning)  # the older names of the calls are tested too
torch.set_num_threads(1)


def say(text):
    os.write(1, f"{text}\n".encode())


def same(got, expected, what=""):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, msg=lambda text: f"{what}: {text}")


@contextlib.contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"'{error}' does not match '{pattern}'"
    else:
        raise AssertionError(f"no {kind.__name__} about '{pattern}'")


def run(scenarios):
    dist.init_process_group("xhd")
    assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (RANK, RANKS, "xhd")
    for name in sys.argv[1:]:
        scenarios[name]()
        say(f"passed: {name}")
    dist.destroy_process_group()
