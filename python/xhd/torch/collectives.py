# SPDX-License-Identifier: BSD-3-Clause
"""Each collective of torch.distributed as nonblocking MPI collectives.

A list of tensors is one buffer to these functions. The tensor forms pass a list of one.
"""

import functools
from collections.abc import Sequence

import torch
import torch.distributed as dist
from mpi4py import MPI
from torch import Tensor

from xhd.torch.call import MOST_ELEMENTS, Call
from xhd.torch.reduction import Reduction, reduction_of

Tensors = Sequence[Tensor]
# The elements in every rank's block, or in each rank's.
Counts = int | list[int]


def count_of(tensors: Tensors) -> int:
    return sum(tensor.numel() for tensor in tensors)


def _require_count(call: Call, role: str, tensors: Tensors, count: int) -> None:
    if count_of(tensors) != count:
        text = f"the {role} must have {count} elements, but has {count_of(tensors)}"
        raise ValueError(call.describe(text))


def _require_blocks(call: Call, role: str, tensors: Tensors, counts: Counts) -> None:
    total = counts * call.communicator.size if isinstance(counts, int) else sum(counts)
    _require_count(call, role, tensors, total)


def _own_count(call: Call, counts: Counts) -> int:
    return counts if isinstance(counts, int) else counts[call.communicator.rank]


def _is_root(call: Call, root: int) -> bool:
    if not 0 <= root < call.communicator.size:
        raise ValueError(call.describe(f"the group has no rank {root}"))
    return root == call.communicator.rank


def _pieces(buffer: Tensor) -> Tensors:
    if buffer.numel() <= MOST_ELEMENTS:
        return (buffer,)
    pieces: Tensors = buffer.detach().view(-1).split(MOST_ELEMENTS // 2 + 1)
    return pieces


def _contribution(
    call: Call, tensors: Tensors, op: dist.ReduceOp, is_result: bool
) -> tuple[Tensor, Reduction]:
    """The buffer that this rank gives to a reduction, which may also be the one for its result."""
    reduction = reduction_of(tensors[0].dtype, op.op)
    scales = reduction.name == "PREMUL_SUM"
    is_copy = scales and not is_result
    buffer = call.buffer(
        tensors, reads=True, writes=is_result, dtype=reduction.dtype, is_copy=is_copy
    )
    if scales:
        buffer.data.mul_(op.__getstate__()[1])
    if is_result:
        _average(call, buffer, reduction)
    return buffer, reduction


def _average(call: Call, result: Tensor, reduction: Reduction) -> None:
    if reduction.name == "AVG":
        # A complex division would round twice.
        result = torch.view_as_real(result) if result.is_complex() else result
        rounding = None if result.is_floating_point() else "trunc"
        size = call.communicator.size
        call.finishers.append(functools.partial(result.data.div_, size, rounding_mode=rounding))


def all_reduce(call: Call, tensors: Tensors, op: dist.ReduceOp) -> None:
    call.take(tensors)
    buffer, reduction = _contribution(call, tensors, op, is_result=True)
    for piece in _pieces(buffer):
        message = call.message(piece, piece.numel(), reduction.datatype)
        call.start(MPI.Intracomm.Iallreduce, MPI.IN_PLACE, message, reduction.op)


def reduce(call: Call, tensors: Tensors, op: dist.ReduceOp, root: int) -> None:
    call.take(tensors)
    is_root = _is_root(call, root)
    buffer, reduction = _contribution(call, tensors, op, is_result=is_root)
    for piece in _pieces(buffer):
        message = call.message(piece, piece.numel(), reduction.datatype)
        buffers = (MPI.IN_PLACE, message) if is_root else (message, None)
        call.start(MPI.Intracomm.Ireduce, *buffers, reduction.op, root)


def reduce_scatter(
    call: Call, output: Tensor, inputs: Tensors, counts: Counts, op: dist.ReduceOp
) -> None:
    call.take([output, *inputs])
    _require_count(call, "output", [output], _own_count(call, counts))
    _require_blocks(call, "input", inputs, counts)
    buffer, reduction = _contribution(call, inputs, op, is_result=False)
    result = call.buffer([output], writes=True, dtype=reduction.dtype)
    _average(call, result, reduction)
    receive = call.message(result, result.numel(), reduction.datatype)
    if isinstance(counts, int):
        send = call.message(buffer, counts, reduction.datatype)
        call.start(MPI.Intracomm.Ireduce_scatter_block, send, receive, reduction.op)
    else:
        send = call.message(buffer, sum(counts), reduction.datatype)
        call.start(MPI.Intracomm.Ireduce_scatter, send, receive, counts, reduction.op)


def broadcast(call: Call, tensors: Tensors, root: int) -> None:
    call.take(tensors)
    is_root = _is_root(call, root)
    for piece in _pieces(call.buffer(tensors, reads=is_root, writes=not is_root)):
        call.start(MPI.Intracomm.Ibcast, call.message(piece, piece.numel()), root)


def all_gather(call: Call, outputs: Tensors, inputs: Tensors, counts: Counts) -> None:
    call.take([*outputs, *inputs])
    _require_count(call, "input", inputs, _own_count(call, counts))
    _require_blocks(call, "output", outputs, counts)
    own, result = call.buffer(inputs, reads=True), call.buffer(outputs, writes=True)
    send, receive = call.message(own, own.numel()), call.message(result, counts)
    if isinstance(counts, int):
        place = result.data_ptr() + call.communicator.rank * counts * result.element_size()
        is_in_place = own.data_ptr() == place
        call.start(MPI.Intracomm.Iallgather, MPI.IN_PLACE if is_in_place else send, receive)
    else:
        call.start(MPI.Intracomm.Iallgatherv, send, receive)


def gather(call: Call, outputs: Tensors, tensor: Tensor, root: int) -> None:
    call.take([tensor, *outputs])
    count, receive = tensor.numel(), None
    if _is_root(call, root):
        _require_blocks(call, "output", outputs, count)
        receive = call.message(call.buffer(outputs, writes=True), count)
    send = call.message(call.buffer([tensor], reads=True), count)
    call.start(MPI.Intracomm.Igather, send, receive, root)


def scatter(call: Call, tensor: Tensor, inputs: Tensors, root: int) -> None:
    call.take([tensor, *inputs])
    count, send = tensor.numel(), None
    if _is_root(call, root):
        _require_blocks(call, "input", inputs, count)
        send = call.message(call.buffer(inputs, reads=True), count)
    receive = call.message(call.buffer([tensor], writes=True), count)
    call.start(MPI.Intracomm.Iscatter, send, receive, root)


def _overlap(one: Tensor, other: Tensor) -> bool:
    ends = [each.data_ptr() + each.numel() * each.element_size() for each in (one, other)]
    return bool(max(one.data_ptr(), other.data_ptr()) < min(ends))


def all_to_all(
    call: Call, outputs: Tensors, inputs: Tensors, output_counts: Counts, input_counts: Counts
) -> None:
    """Both counts are lists, or neither is."""
    call.take([*outputs, *inputs])
    _require_blocks(call, "output", outputs, output_counts)
    _require_blocks(call, "input", inputs, input_counts)
    sent, received = _own_count(call, input_counts), _own_count(call, output_counts)
    if sent != received:
        text = f"this rank sends itself {sent} elements, but expects {received}"
        raise ValueError(call.describe(text))
    own, result = call.buffer(inputs, reads=True), call.buffer(outputs, writes=True)
    if _overlap(own, result):
        own = call.buffer([own], reads=True, is_copy=True)
    is_even = isinstance(input_counts, int)
    function = MPI.Intracomm.Ialltoall if is_even else MPI.Intracomm.Ialltoallv
    call.start(function, call.message(own, input_counts), call.message(result, output_counts))
