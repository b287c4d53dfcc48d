# SPDX-License-Identifier: BSD-3-Clause
"""Every call on seeded random inputs, against values computed here and against Gloo's.

A case takes a Trial, makes its call on the trial's group, and returns the result and the expected
one. Every rank can draw every rank's input. Values are small whole numbers, so that any order of a
reduction gives the same result.
"""

import functools
import itertools
import random
from collections import Counter

import torch
import torch.distributed as dist
from support import DEVICE, RANK, RANKS, run, same, say
from torch.distributed import ReduceOp

FLOATS = torch.float32, torch.float64, torch.float16, torch.bfloat16
INTEGERS = torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64
DTYPES = *FLOATS, *INTEGERS, torch.bool, torch.complex64, torch.complex128
STEPS = {
    "SUM": torch.add,
    "AVG": torch.add,
    "PRODUCT": torch.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}
ROWS = 1, 2, 7, 300, 0, 20_001


def ops_of(dtype):
    if dtype.is_complex:
        return ["SUM", "AVG"]
    if dtype.is_floating_point:
        return list(STEPS)[:5]
    return [op for op in STEPS if op != "AVG" or dtype != torch.bool]


class Trial:
    def __init__(self, group, seed, dtype, op, is_gloo=False):
        self.group, self.seed, self.dtype, self.op_name = group, seed, dtype, op
        self.ranks = dist.get_process_group_ranks(group)
        self.me, self.size = self.ranks.index(RANK), len(self.ranks)
        self.all = range(self.size)
        self.op = getattr(ReduceOp, op)
        shared, own = random.Random(seed), random.Random(f"{seed} {RANK}")
        self.rows, self.root = shared.choice(ROWS), shared.randrange(self.size)
        self.global_root = self.ranks[self.root]
        self.uneven = [[shared.choice(ROWS[:5]) for _ in self.all] for _ in self.all]
        # Ranks differ in these. Gloo misreads some tensors that are not contiguous.
        self.layout = "dense" if is_gloo else own.choice(["dense", "dense", "gaps", "transposed"])
        self.is_async, self.has_chunks = own.random() < 0.5, own.random() < 0.3 and not is_gloo

    def values(self, rank, block=0, rows=None):
        generator = torch.Generator().manual_seed(self.seed * 10_000 + rank * 100 + block)
        shape = self.rows if rows is None else rows, 3
        low, high = {torch.bool: (0, 2), torch.uint8: (0, 4)}.get(self.dtype, (-3, 4))
        values = torch.randint(low, high, shape, generator=generator).to(DEVICE, self.dtype)
        return values * (1 + 2j) if self.dtype.is_complex else values

    def laid_out(self, values):
        if self.layout == "gaps":
            return values.new_ones(len(values), 7)[:, 1:6:2].copy_(values)
        return values.t().contiguous().t() if self.layout == "transposed" else values.clone()

    def input(self, block=0, rows=None):
        return self.laid_out(self.values(self.me, block, rows))

    def output(self, rows=None):
        return self.input(99, rows)

    def listed(self, tensors):
        if self.has_chunks:
            return list(torch.cat(tensors).split([len(each) for each in tensors]))
        return [self.laid_out(each) for each in tensors]

    def outputs(self, rows=None):
        return self.listed([self.output(each) for each in rows or [None] * self.size])

    def reduced(self, block=0, rows=None):
        inputs = [self.values(rank, block, rows) for rank in self.all]
        result = functools.reduce(STEPS[self.op_name], inputs)
        if self.op_name != "AVG":
            return result
        if self.dtype.is_complex:
            return torch.view_as_complex(torch.view_as_real(result) / self.size)
        return result.div(self.size, rounding_mode=None if self.dtype in FLOATS else "trunc")

    def call(self, function, *arguments, **keywords):
        work = function(*arguments, **keywords, group=self.group, async_op=self.is_async)
        if self.is_async:
            work.wait()

    def coalesce(self, function, calls, **keywords):
        with dist._coalescing_manager(self.group, async_ops=True) as manager:
            for arguments in calls:
                function(*arguments, **keywords, group=self.group)
        manager.wait()


def all_reduce(t):
    tensor = t.input()
    t.call(dist.all_reduce, tensor, t.op)
    return tensor, t.reduced()


def all_reduce_coalesced(t):
    tensors = [t.input(0), t.input(1, 5), t.input(2)]
    t.call(dist.all_reduce_coalesced, tensors, t.op)
    return tensors, [t.reduced(0), t.reduced(1, 5), t.reduced(2)]


def reduce(t):
    tensor = t.input()
    t.call(dist.reduce, tensor, t.global_root, t.op)
    if t.me == t.root:
        return tensor, t.reduced()
    if dist.get_backend(t.group) == "xhd":  # Gloo leaves partial results here
        same(tensor, t.values(t.me), "the input of a rank that is not the root")
    return [], []


def reduce_scatter(t):
    output, inputs = t.output(), t.listed([t.input(block) for block in t.all])
    t.call(dist.reduce_scatter, output, inputs, t.op)
    return [output, *inputs], [t.reduced(t.me), *(t.values(t.me, block) for block in t.all)]


def reduce_scatter_uneven(t):
    rows = t.uneven[0]
    output, inputs = t.output(rows[t.me]), t.listed([t.input(i, rows[i]) for i in t.all])
    t.call(dist.reduce_scatter, output, inputs, t.op)
    return output, t.reduced(t.me, rows[t.me])


def reduce_scatter_tensor(t):
    tensor = t.laid_out(torch.cat([t.input(block) for block in t.all]))
    output = tensor[t.me * t.rows :][: t.rows] if t.has_chunks else t.output()
    t.call(dist.reduce_scatter_tensor, output, tensor, t.op)
    return output, t.reduced(t.me)


def reduce_scatter_coalesced(t):
    outputs = [t.output(), t.output(5)]
    inputs = [torch.cat([t.input(block, rows) for block in t.all]) for rows in (None, 5)]
    t.coalesce(dist.reduce_scatter_tensor, zip(outputs, inputs, strict=True), op=t.op)
    return outputs, [t.reduced(t.me), t.reduced(t.me, 5)]


def broadcast(t):
    tensor = t.input()
    t.call(dist.broadcast, tensor, t.global_root)
    return tensor, t.values(t.root)


def all_gather(t):
    outputs = t.outputs()
    t.call(dist.all_gather, outputs, t.input())
    return outputs, [t.values(rank) for rank in t.all]


def all_gather_uneven(t):
    rows = t.uneven[0]
    outputs = t.outputs(rows)
    t.call(dist.all_gather, outputs, t.input(0, rows[t.me]))
    return outputs, [t.values(rank, 0, rows[rank]) for rank in t.all]


def all_gather_into_tensor(t):
    output = t.output(t.size * t.rows)
    tensor = output[t.me * t.rows :][: t.rows].copy_(t.input()) if t.has_chunks else t.input()
    t.call(dist.all_gather_into_tensor, output, tensor)
    return output, torch.cat([t.values(rank) for rank in t.all])


def all_gather_coalesced(t):
    outputs = [[t.output(), t.output(5)] for _ in t.all]
    t.call(dist.all_gather_coalesced, outputs, [t.input(), t.input(1, 5)])
    return outputs, [[t.values(rank), t.values(rank, 1, 5)] for rank in t.all]


def all_gather_into_tensor_coalesced(t):
    outputs, inputs = [t.output(t.size * t.rows), t.output(t.size * 5)], [t.input(), t.input(0, 5)]
    t.coalesce(dist.all_gather_into_tensor, zip(outputs, inputs, strict=True))
    return outputs, [torch.cat([t.values(rank, 0, rows) for rank in t.all]) for rows in (None, 5)]


def gather(t):
    outputs = t.outputs() if t.me == t.root else None
    t.call(dist.gather, t.input(), outputs, t.global_root)
    return (outputs, [t.values(rank) for rank in t.all]) if outputs else ([], [])


def gather_single(t):
    output = t.output(t.size * t.rows)
    t.call(dist.gather_single, t.input(), output if t.me == t.root else None, t.global_root)
    return (output, torch.cat([t.values(rank) for rank in t.all])) if t.me == t.root else ([], [])


def scatter(t):
    output = t.output()
    inputs = t.listed([t.input(block) for block in t.all]) if t.me == t.root else None
    t.call(dist.scatter, output, inputs, t.global_root)
    return output, t.values(t.root, t.me)


def all_to_all(t):
    outputs = t.outputs()
    t.call(dist.all_to_all, outputs, t.listed([t.input(block) for block in t.all]))
    return outputs, [t.values(rank, t.me) for rank in t.all]


def all_to_all_uneven(t):
    outputs = t.outputs([t.uneven[rank][t.me] for rank in t.all])
    t.call(dist.all_to_all, outputs, t.listed([t.input(i, t.uneven[t.me][i]) for i in t.all]))
    return outputs, [t.values(rank, t.me, t.uneven[rank][t.me]) for rank in t.all]


def all_to_all_single(t):
    tensor = t.laid_out(torch.cat([t.input(block) for block in t.all]))
    output = tensor if t.has_chunks else t.output(t.size * t.rows)
    t.call(dist.all_to_all_single, output, tensor)
    return output, torch.cat([t.values(rank, t.me) for rank in t.all])


def all_to_all_single_uneven(t):
    sent, received = t.uneven[t.me], [t.uneven[rank][t.me] for rank in t.all]
    tensor = t.laid_out(torch.cat([t.input(block, sent[block]) for block in t.all]))
    output = t.output(sum(received))
    t.call(dist.all_to_all_single, output, tensor, received, sent)
    return output, torch.cat([t.values(rank, t.me, received[rank]) for rank in t.all])


def send_and_recv(t):
    """Around the ring. The receives are posted first, and in another order than the sends."""
    before, after = (t.me - 1) % t.size, (t.me + 1) % t.size
    outputs = [t.output(), t.output(5), t.output()]
    works = [dist.irecv(outputs[i], t.ranks[before], t.group, tag=i % 2) for i in (1, 0, 2)]
    for block, rows in enumerate((None, 5, None)):
        dist.send(t.input(block, rows), t.ranks[after], t.group, tag=block % 2)
    for work in works:
        work.wait()
    return outputs, [t.values(before), t.values(before, 1, 5), t.values(before, 2)]


def recv_from_anyone(t):
    t.rows += 1  # Gloo refuses an empty tensor here
    if t.me != t.root:
        dist.send(t.input(), t.global_root, t.group, tag=t.seed)
        return [], []
    outputs = t.outputs()[1:]
    by_source = {dist.recv(output, group=t.group, tag=t.seed): output for output in outputs}
    return by_source, {t.ranks[rank]: t.values(rank) for rank in t.all if rank != t.root}


def batch_isend_irecv(t):
    before, after, output = (t.me - 1) % t.size, (t.me + 1) % t.size, t.output()
    send = dist.P2POp(dist.isend, t.input(), t.ranks[after], t.group)
    receive = dist.P2POp(dist.irecv, output, t.ranks[before], t.group)
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()
    return output, t.values(before)


def objects(t):
    def object_of(rank, block=0):
        return [t.values(rank, block, rank + 1).tolist(), rank]

    is_root, own = t.me == t.root, object_of(t.me)
    everyone, gathered, broadcast, scattered = [None] * t.size, [None] * t.size, [own, own], [None]
    dist.all_gather_object(everyone, own, t.group)
    dist.gather_object(own, gathered if is_root else None, t.global_root, t.group)
    dist.broadcast_object_list(broadcast, t.global_root, t.group)
    blocks = [object_of(t.me, block) for block in t.all]
    dist.scatter_object_list(scattered, blocks, t.global_root, t.group)
    t.call(dist.barrier)
    assert everyone == [object_of(rank) for rank in t.all]
    assert gathered == (everyone if is_root else [None] * t.size)
    assert (broadcast, scattered) == ([object_of(t.root)] * 2, [object_of(t.root, t.me)])
    if hasattr(dist, "send_object_list") and t.me < 2:
        (dist.recv_object_list if t.me else dist.send_object_list)(
            blocks, t.ranks[1 - t.me], t.group
        )
        assert blocks == [object_of(0, block) for block in t.all]
    return [], []


REDUCTIONS = [
    *(all_reduce, all_reduce_coalesced, reduce),
    *(reduce_scatter, reduce_scatter_uneven, reduce_scatter_tensor, reduce_scatter_coalesced),
]
MOVEMENTS = [
    *(broadcast, all_gather, all_gather_uneven, all_gather_into_tensor, all_gather_coalesced),
    *(all_gather_into_tensor_coalesced, gather, scatter, all_to_all, all_to_all_uneven),
    *(all_to_all_single, all_to_all_single_uneven),
    *[gather_single] * hasattr(dist, "gather_single"),
]
MESSAGES = [send_and_recv, recv_from_anyone, batch_isend_irecv, objects]


def gloo_takes(case, dtype, op):
    if case in (reduce_scatter_uneven, all_gather_uneven, all_to_all_uneven, gather_single):
        return False
    if dtype == torch.int16 or (dtype.is_complex and case is gather):
        return False
    # Its other calls round the average of complex numbers twice.
    return op != "AVG" or dtype in FLOATS or (dtype.is_complex and case is all_reduce)


def compare(group, gloo=None, every=1):
    cases = REDUCTIONS + MOVEMENTS + MESSAGES * (dist.get_world_size(group) > 1)
    trials = [
        (case, dtype, op)
        for case, dtype in itertools.product(cases, DTYPES)
        for op in (ops_of(dtype) if case in REDUCTIONS else ["SUM"])
    ]
    # all_reduce meets Gloo in every dtype and op, and the other calls in a sample.
    sample, compared = random.Random(RANKS), Counter()
    for seed, (case, dtype, op) in list(enumerate(trials))[::every]:
        what = f"{case.__name__}, {dtype}, {op}, seed {seed}, rank {RANK}"
        result, expected = case(Trial(group, seed, dtype, op))
        same(result, expected, what)
        is_sampled = sample.random() < 0.2 or case is all_reduce or dtype == torch.float32
        if gloo and is_sampled and gloo_takes(case, dtype, op):
            same(result, case(Trial(gloo, seed, dtype, op, is_gloo=True))[0], f"Gloo: {what}")
            compared[case] += 1
    return compared


def against_gloo():
    gloo = dist.new_group(backend="gloo")
    compared = compare(dist.group.WORLD, gloo)
    say(f"compared: kinds={len(compared)} calls={compared.total()}")

    # Sums of real numbers differ from Gloo's by their order, and follow xhd's tree to the bit.
    for dtype in FLOATS:
        generators = [torch.Generator().manual_seed(rank) for rank in range(RANKS)]
        inputs = [torch.randn(100_003, generator=each).to(dtype) for each in generators]
        ours, theirs = inputs[RANK].clone(), inputs[RANK].clone()
        dist.all_reduce(ours)
        dist.all_reduce(theirs, group=gloo)
        same(ours, tree(inputs), dtype)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=8 * RANKS * torch.finfo(dtype).eps)


def tree(inputs):
    left = 1 << (len(inputs) - 1).bit_length() >> 1
    return tree(inputs[:left]) + tree(inputs[left:]) if left else inputs[0]


def sample():
    compare(dist.group.WORLD, every=3)


def subgroups():
    """Overlapping groups, one of a single rank, and one that only its own ranks make."""
    for ranks in range(0, RANKS, 2), range(1, RANKS), [RANKS - 1]:
        group = dist.new_group(list(ranks))
        if RANK in ranks:
            compare(group, every=7)
            dist.destroy_process_group(group)
    if RANK in (0, RANKS - 1):
        compare(dist.new_group([0, RANKS - 1], use_local_synchronization=True), every=31)


run(globals())
