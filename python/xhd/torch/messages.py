# SPDX-License-Identifier: BSD-3-Clause
"""Sends and receives, which are Open MPI's own and go through host memory.

Open MPI may write a long message past the end of a short receive. So a header goes first, with the
program's tag, and gives the length and the tag of the data.
"""

import functools
import itertools
from array import array

import torch
from mpi4py import MPI
from torch import Tensor

from xhd.torch.call import Call

_HOST = torch.device("cpu")
_serials = itertools.count()


@functools.cache
def _tags() -> int:
    """The lower half of MPI's tags is the program's, and the upper half is for data."""
    return int(MPI.COMM_WORLD.Get_attr(MPI.TAG_UB) or 32767) // 2


def _address(call: Call, peer: int | None, tag: int) -> int:
    if peer is not None and not 0 <= peer < call.communicator.size:
        raise ValueError(call.describe(f"the group has no rank {peer}"))
    if not 0 <= tag < _tags():
        raise ValueError(call.describe(f"the tag must be from 0 to {_tags() - 1}, not {tag}"))
    call.peer = MPI.ANY_SOURCE if peer is None else peer
    return call.peer


def send(call: Call, tensor: Tensor, peer: int, tag: int) -> None:
    _address(call, peer, tag)
    call.take([tensor])
    data = call.message(call.buffer([tensor], reads=True, device=_HOST), tensor.numel())
    data_tag = _tags() + next(_serials) % _tags()
    comm = call.communicator.comm
    call.requests.append(comm.Isend(array("q", (len(data[0]), data_tag)), peer, tag))
    call.requests.append(comm.Isend(data, peer, data_tag))


class _Reception:
    """A request that receives the header, and then the data."""

    def __init__(self, call: Call, data: list[object], length: int, peer: int, tag: int) -> None:
        self._call, self._data, self._length = call, data, length
        self._header = array("q", (0, 0))
        self._has_header = False
        self._request = call.communicator.comm.Irecv(self._header, peer, tag)

    def Test(self) -> bool:
        if not self._has_header:
            status, communicator = MPI.Status(), self._call.communicator
            if not self._request.Test(status):
                return False
            self._call.peer, (length, tag) = status.source, self._header
            if length != self._length:
                sender = communicator.ranks[status.source]
                raise ValueError(f"rank {sender} sent {length} bytes to a tensor of {self._length}")
            self._request = communicator.comm.Irecv(self._data, status.source, tag)
            self._has_header = True
        return bool(self._request.Test())


def receive(call: Call, tensor: Tensor, peer: int | None, tag: int) -> None:
    source = _address(call, peer, tag)
    call.take([tensor])
    if call.gpu is not None:  # the copy to the GPU must come after the work that uses the tensor
        torch.cuda.current_stream(call.gpu).synchronize()
    data = call.message(call.buffer([tensor], writes=True, device=_HOST), tensor.numel())
    call.requests.append(_Reception(call, data, len(data[0]), source, tag))
