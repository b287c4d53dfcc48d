# SPDX-License-Identifier: BSD-3-Clause
"""The process group: the methods that PyTorch calls, under the names that its releases use."""

import math
import sys
import weakref
from collections.abc import Sequence
from datetime import timedelta
from types import FrameType
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch import Tensor

from xhd.torch import collectives, completion, job, messages
from xhd.torch.call import Call
from xhd.torch.collectives import Counts, Tensors, count_of
from xhd.torch.communicator import Communicator
from xhd.torch.work import Receive, Work

# A coalesced all_reduce copies its tensors into one buffer if they have at most so many elements.
SHORT_LIST = 1 << 16

# Before 2.7, a Work that only C++ code holds loses its Python part.
_LOSES_WORK = torch.__version__ < "2.7"


def _is_torch_distributed(caller: FrameType | None) -> bool:
    """C++ code has no frame of its own, so any other caller may be C++."""
    return caller is not None and caller.f_globals is vars(dist.distributed_c10d)


def _op_of(opts: Any) -> dist.ReduceOp:
    """The methods also take an op or a root in the place of their options."""
    op = getattr(opts, "reduceOp", opts)
    return op if hasattr(op, "op") else dist.ReduceOp(dist.ReduceOp.SUM if op is None else op)


def _root_of(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _only(call: Call, items: Any) -> Any:
    """PyTorch wraps a call's tensor, or its list of them, in a list of one."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise ValueError(call.describe(f"it takes one tensor for each rank, not {len(items)}"))
    return items[0]


def _blocks(call: Call, items: Any) -> list[Tensor]:
    """A list with a tensor for each rank."""
    tensors = list(items if not items or isinstance(items[0], Tensor) else _only(call, items))
    if len(tensors) != call.communicator.size:
        text = f"the list must have {call.communicator.size} tensors, but has {len(tensors)}"
        raise ValueError(call.describe(text))
    return tensors


def _counts(tensors: Tensors) -> Counts:
    counts = [tensor.numel() for tensor in tensors]
    return counts[0] if len(set(counts)) == 1 else counts


def _root_blocks(call: Call, items: Any, root: int) -> list[Tensor]:
    if root != call.communicator.rank:
        return []
    tensors = _blocks(call, items)
    if not isinstance(_counts(tensors), int):
        raise ValueError(call.describe(f"the list's tensors differ in size: {_counts(tensors)}"))
    return tensors


def _split(call: Call, tensor: Tensor, sizes: Sequence[int]) -> list[int]:
    """The elements in each rank's rows of a tensor. Without sizes, all have as many."""
    ranks, rows = call.communicator.size, len(tensor) if tensor.dim() else 1
    parts = sizes or [rows // ranks] * ranks
    if len(parts) != ranks or sum(parts) != rows or min(parts) < 0:
        how = f"as {list(sizes)}" if sizes else "evenly"
        raise ValueError(call.describe(f"{rows} rows cannot be split {how} among {ranks} ranks"))
    return [part * math.prod(tensor.shape[1:]) for part in parts]


def _meet(communicator: Communicator) -> None:
    """Waits for a new group's ranks. MPI_Comm_create_group would, but without a timeout."""
    world, (leader, *others) = job.join(), communicator.ranks
    steps = (world.Irecv, world.Isend) if world.rank == leader else (world.Isend, world.Irecv)
    for step in steps:
        call = Call(communicator, "new_group")
        call.number = 1
        for rank in others if world.rank == leader else [leader]:
            call.requests.append(step(bytearray(), rank, communicator.arrival_tag))
        Work(call, []).wait()


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    # PyTorch asks these of a group's back end, and this group is its own.
    supports_coalescing = supports_splitting = False

    def __init__(self, ranks: tuple[int, ...], name: str, timeout: timedelta) -> None:
        self._communicator = Communicator(ranks, name, timeout.total_seconds())
        super().__init__(self._communicator.rank, len(ranks))
        self._name, self._description = name, "undefined"
        self._coalesced: list[Work] | None = None
        _meet(self._communicator)
        self._communicator.create()
        # Before 2.7, destroy_process_group() only forgets a group.
        weakref.finalize(self, self._communicator.free).atexit = False

    def _call(self, name: str) -> Call:
        call = Call(self._communicator, name)
        if not self._communicator.comm:
            raise call.error("the group has been destroyed")
        return call

    def _work(self, call: Call, results: Tensors, opts: Any = None, kind: type[Work] = Work) -> Any:
        work = kind(call, list(results), getattr(opts, "timeout", None))
        if self._coalesced is not None:
            self._coalesced.append(work)
        if _LOSES_WORK and not _is_torch_distributed(sys._getframe(1).f_back):
            return torch._C._distributed_c10d._create_work_from_future(work.get_future())
        return work

    def allreduce(self, tensors: Any, opts: Any = None) -> Any:
        call = self._call("all_reduce")
        tensors = [_only(call, tensors)]
        collectives.all_reduce(call, tensors, _op_of(opts))
        return self._work(call, tensors, opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Any:
        call = self._call("all_reduce_coalesced")
        is_short = count_of(tensors) <= SHORT_LIST and len({each.dtype for each in tensors}) == 1
        with call.several():
            for together in [tensors] if is_short else [[tensor] for tensor in tensors]:
                collectives.all_reduce(call, together, _op_of(opts))
        return self._work(call, tensors, opts)

    def reduce(self, tensors: Any, opts: Any = None) -> Any:
        call = self._call("reduce")
        tensors = [_only(call, tensors)]
        op = _op_of(getattr(opts, "reduceOp", None))
        collectives.reduce(call, tensors, op, _root_of(opts))
        return self._work(call, tensors, opts)

    def broadcast(self, tensors: Any, opts: Any = None) -> Any:
        call = self._call("broadcast")
        tensors = [_only(call, tensors)]
        collectives.broadcast(call, tensors, _root_of(opts))
        return self._work(call, tensors, opts)

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        call = self._call("all_gather")
        outputs = _blocks(call, outputs)
        collectives.all_gather(call, outputs, [_only(call, inputs)], _counts(outputs))
        return self._work(call, outputs, opts)

    def allgather_coalesced(
        self, output_lists: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Any:
        call = self._call("all_gather_coalesced")
        counts = [tensor.numel() for tensor in inputs]
        if [[each.numel() for each in row] for row in output_lists] != [counts] * self.size():
            raise ValueError(call.describe(f"each rank needs a list of the sizes {counts}"))
        outputs = [tensor for row in output_lists for tensor in row]
        if inputs:
            collectives.all_gather(call, outputs, inputs, sum(counts))
        return self._work(call, outputs, opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Any:
        call = self._call("all_gather_into_tensor")
        collectives.all_gather(call, [output], [tensor], tensor.numel())
        return self._work(call, [output], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Any:
        call = self._call("all_gather_into_tensor")
        with call.several():
            for output, tensor in zip(outputs, inputs, strict=True):
                collectives.all_gather(call, [output], [tensor], tensor.numel())
        return self._work(call, outputs, opts)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        call = self._call("reduce_scatter")
        output, inputs = _only(call, outputs), _blocks(call, inputs)
        collectives.reduce_scatter(call, output, inputs, _counts(inputs), _op_of(opts))
        return self._work(call, [output], opts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Any:
        call = self._call("reduce_scatter_tensor")
        collectives.reduce_scatter(call, output, [tensor], output.numel(), _op_of(opts))
        return self._work(call, [output], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Any:
        call = self._call("reduce_scatter_tensor")
        with call.several():
            for output, tensor in zip(outputs, inputs, strict=True):
                collectives.reduce_scatter(call, output, [tensor], output.numel(), _op_of(opts))
        return self._work(call, outputs, opts)

    def gather(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        call, root = self._call("gather"), _root_of(opts)
        outputs = _root_blocks(call, outputs, root)
        collectives.gather(call, outputs, _only(call, inputs), root)
        return self._work(call, outputs, opts)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Any:
        call, root = self._call("gather_single"), _root_of(opts)
        outputs = [output] if root == self._communicator.rank else []
        collectives.gather(call, outputs, tensor, root)
        return self._work(call, outputs, opts)

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        call, root = self._call("scatter"), _root_of(opts)
        output = _only(call, outputs)
        collectives.scatter(call, output, _root_blocks(call, inputs, root), root)
        return self._work(call, [output], opts)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Any:
        call = self._call("all_to_all")
        counts = [[each.numel() for each in _blocks(call, side)] for side in (outputs, inputs)]
        collectives.all_to_all(call, outputs, inputs, *counts)
        return self._work(call, outputs, opts)

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        output_sizes: Sequence[int],
        input_sizes: Sequence[int],
        opts: Any = None,
    ) -> Any:
        call = self._call("all_to_all_single")
        received, sent = _split(call, output, output_sizes), _split(call, tensor, input_sizes)
        if output_sizes or input_sizes:
            collectives.all_to_all(call, [output], [tensor], received, sent)
        else:
            collectives.all_to_all(call, [output], [tensor], received[0], sent[0])
        return self._work(call, [output], opts)

    def barrier(self, opts: Any = None) -> Any:
        """The group's earlier collectives end before it does."""
        call = self._call("barrier")
        for work in list(completion.pending):
            if isinstance(work, Work) and work.call.communicator is self._communicator:
                call.requests += [work] * (work.call.peer is None)
        call.start(MPI.Intracomm.Ibarrier)
        return self._work(call, [], opts)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Any:
        call = self._call("send")
        messages.send(call, _only(call, tensors), peer, tag)
        return self._work(call, tensors)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Any:
        call = self._call("recv")
        messages.receive(call, _only(call, tensors), peer, tag)
        return self._work(call, tensors, kind=Receive)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Any:
        call = self._call("recv")
        messages.receive(call, _only(call, tensors), None, tag)
        return self._work(call, tensors, kind=Receive)

    def start_coalescing(self, device: torch.device) -> None:
        """Calls still start at once. end_coalescing() gives one Work for all of them."""
        self._coalesced = []

    def end_coalescing(self, device: torch.device, *_: object) -> Any:
        call = self._call("coalesced calls")
        works, self._coalesced = self._coalesced or [], None
        call.requests += works
        return self._work(call, [])

    def set_timeout(self, timeout: timedelta) -> None:
        self._communicator.timeout = timeout.total_seconds()

    def shutdown(self) -> None:
        self._communicator.free()

    def abort(self) -> None:
        self._communicator.failure = "the group has been aborted"

    def monitored_barrier(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("xhd: there is no monitored_barrier: use barrier")

    def split_group(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("xhd: there is no split_group: use new_group")

    # The base class would ask a back end in C++ for the rest.

    def getBackendName(self) -> str:
        return "xhd"

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupName(self, name: str) -> None:
        self._name = name

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), *[torch.device("cuda")] * torch.cuda.is_available()]

    group_name, group_desc = property(getGroupName), property(getGroupDesc)
    name = _get_backend_name = getBackendName
    _set_group_name, _set_group_desc = setGroupName, setGroupDesc
    _start_coalescing, _end_coalescing = start_coalescing, end_coalescing
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    gather_into_tensor = gather_single
    alltoall_base = all_to_all_single
    recvAnysource = recv_anysource
