# SPDX-License-Identifier: BSD-3-Clause
"""Results, bit for bit: the tree at each number of ranks, every op and type, and user ops.

The programs in test/mpi/ check the bits. These tests choose the cases, and check from the report
that each took the path that it was meant to try.
"""

import re

import harness
from harness import ALGORITHM, KIB, MIB, OVER_TCP, OVER_UCX, PLACE, REAL_GPU, TRANSPORTS, on_gpu
from sweeps import LONG, ROUTES, SHORT, SMALL, SweepCase, for_each, path

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 13]
NODE_SIZES = {"shm": (1024,), "pml": (1,)} | {f"groups_of_{n}": (n,) for n in (2, 3, 4)}

# Between short and long lie counts whose path depends on the number of ranks.
COUNTS = [*SHORT, 31, 100, 257, *LONG]
MIXED = ["device/host", "host/device/device", "host:device/device:host"]


def around(*sizes, element=4):
    """The counts one below, at and one above each size in bytes."""
    return [f"{size // element - 1}-{size // element + 1}" for size in sizes]


class Tree(SweepCase):
    own_gpus = True

    def sizes(self, node_size):
        """A group that holds all ranks is the shm case, so it is not tried again."""
        return [ranks for ranks in SIZES if node_size in (1, 1024) or ranks > node_size]

    @for_each(NODE_SIZES)
    def test_host(self, node_size):
        for ranks in self.sizes(node_size):
            with self.subTest(ranks=ranks):
                job = self.sweep("sums random", ranks, node_size, counts=COUNTS)
                self.assert_calls(job, ranks, 2 * len(COUNTS))
                for length in "short", "long":
                    self.assert_took(job, path(ranks, node_size, "host", length))

    @for_each(NODE_SIZES)
    def test_device_and_mixed(self, node_size):
        layouts = ["device", *MIXED]
        for ranks in self.sizes(node_size):
            with self.subTest(ranks=ranks):
                job = self.sweep(
                    "sums random",
                    ranks,
                    node_size,
                    counts=COUNTS,
                    layouts=layouts,
                    job={"env": {"FAKE_CUDA_SEED": ranks}},
                )
                self.assert_calls(job, ranks, 2 * len(COUNTS) * len(layouts))
                self.assert_took(
                    job,
                    path(ranks, node_size, "cuda", "short"),
                    path(ranks, node_size, "cuda", "long", on_device=True),
                    path(ranks, node_size, "cuda", "long"),
                    path(ranks, node_size, "host", "long"),
                )

    @on_gpu
    @for_each({"shm": (3, 3), "pml": (3, 1), "both": (5, 2)})
    def test_default_settings_on_device(self, ranks, node_size):
        counts = [1, 1000, 300_001, 1_100_003]
        job = self.sweep(
            "sums random",
            ranks,
            node_size,
            xhd={},
            counts=counts,
            layouts=["device", "device/host"],
        )
        self.assert_calls(job, ranks, 4 * len(counts))
        self.assert_took(job, path(ranks, node_size, "cuda", "long", on_device=True))

    @for_each({"34_pml": (34, 1), "65_pml": (65, 1), "65_shm": (65, 65), "34_both": (34, 11)})
    def test_many_ranks(self, ranks, node_size):
        job = self.sweep("sums random", ranks, node_size, counts=[1, 16, 2051])
        self.assert_calls(job, ranks, 6)
        self.assert_short_and_long(job, ranks, node_size, "host")

    @for_each({"pml": (34, 1), "ipc": (34, 34)})
    def test_many_ranks_on_device(self, ranks, node_size):
        job = self.sweep("sums random", ranks, node_size, counts=[3, 2051], layouts="device")
        self.assert_short_and_long(job, ranks, node_size, "cuda", on_device=True)

    @for_each({"host": ("host",), "device": ("device",)})
    def test_reproducible_is_the_flat_tree(self, memory):
        # In groups of three, seven ranks would give ((0+1)+2) + ((3+4)+5) + 6.
        settings = SMALL | {"reproducible": 1}
        job = self.sweep("sums random", 7, 3, xhd=settings, counts=COUNTS, layouts=memory)
        self.assert_calls(job, 7, 2 * len(COUNTS))

    @for_each({"tcp": (OVER_TCP,), "ucx": (OVER_UCX,)})
    def test_links_over(self, mca):
        for node_size, memory in (1, "host"), (2, "host"), (1, "device"), (2, "device"):
            with self.subTest(node_size=node_size, memory=memory):
                job = self.sweep(
                    "sums random",
                    5,
                    node_size,
                    # Chunks of this size are past the PML's eager limit.
                    xhd={
                        "segment_size": "512k",
                        "link_chunk_size": "128k",
                        "device_threshold": MIB,
                    },
                    counts=[1, 1000, 300_001],
                    layouts=memory,
                    job={"mca": mca},
                )
                on_device = memory == "device"
                kind = "cuda" if on_device else "host"
                self.assert_took(job, path(5, node_size, kind, "long", on_device))

    def test_split_and_reordered_communicators(self):
        settings = SMALL | harness.SOON_WARM
        job = self.sweep("sums random", 7, 2, xhd=settings, counts=COUNTS, splits=[7, 4, 2, 1])
        self.assert_calls(job, 7, 8 * len(COUNTS))
        self.assert_took(job, *(path(ranks, 2, "host", "long") for ranks in (1, 2, 7)))

    @for_each(ROUTES)
    def test_calls_back_to_back(self, ranks, node_size):
        for layouts in "host", "device,device/host":
            job = self.sweep("sums bursts", ranks, node_size, counts=5000, layouts=layouts)
            self.assert_calls(job, ranks, 80 * len(layouts.split(",")))

    def test_wrong_order_is_noticed(self):
        """The inputs must tell one tree from another, or every test above is empty."""
        job = self.sweep("sums random", 4, xhd={"node_size": 3}, counts=16, job={"check": False})
        self.assertNotEqual(job.status, 0)
        self.assertIn("wrong result", job.stderr)


@on_gpu
class OneGpu(SweepCase):
    """All ranks share a GPU, so that up to 8 of them let one reduce a long vector for all."""

    @for_each({"2_ranks": (2,), "3_ranks": (3,)} | ({} if REAL_GPU else {"8_ranks": (8,)}))
    def test_default_settings(self, ranks):
        job = self.sweep("sums random", ranks, xhd={}, counts=[1, 300_001], layouts="device")
        direct = "cuda direct cuda-ipc reduce-on-device"
        self.assert_paths(job, path(ranks, ranks, "cuda", "short"), direct)


class Counts(SweepCase):
    own_gpus = True

    @for_each({"shm": (8,), "pml": (1,), "both": (3,)})
    def test_fewer_elements_than_ranks(self, node_size):
        nothing_short = SMALL | {"node_short_size": 0, "link_short_size": 0}
        for settings, length in ({}, "short"), (nothing_short, "long"):
            job = self.sweep("sums rank_sums", 8, node_size, xhd=settings, counts="0-17")
            self.assert_paths(job, path(8, node_size, "host", length), rank=0)

    @for_each(ROUTES)
    def test_every_count_to_two_segments(self, ranks, node_size):
        job = self.sweep("sums random", ranks, node_size, counts="1-2100")
        self.assert_calls(job, ranks, 4200)

    @for_each({"pml": (3, 1), "both": (5, 2)})
    def test_ranks_need_not_agree_on_the_shortcut(self, ranks, node_size):
        """A rank with device buffers takes the engine's way, whose messages must be the same."""
        sizes = {"segment_size": 5000, "link_chunk_size": 5000, "device_threshold": MIB}
        for limits in (
            {},
            {"link_chunk_size": KIB},
            {"link_short_size": KIB},
            {"node_short_size": KIB},
        ):
            with self.subTest(**limits):
                counts = around(KIB, 2500, 5000, 16 * KIB)
                layouts = ["host/device", "device/host/host"]
                job = self.sweep(
                    "sums random",
                    ranks,
                    node_size,
                    xhd=sizes | limits,
                    counts=counts,
                    layouts=layouts,
                )
                self.assert_calls(job, ranks, 2 * 3 * len(counts) * len(layouts))
                self.assert_took(job, path(ranks, node_size, "host", "short"))

    @for_each(ROUTES)
    def test_around_each_size_on_device(self, ranks, node_size):
        sizes = [size * times for size in SMALL.values() for times in (1, 2, ranks)]
        counts = ["1-20", *around(*sorted(set(sizes)))]
        settings = SMALL | {"device_threshold": 0}
        for xhd in SMALL, settings:
            job = self.sweep(
                "sums random",
                ranks,
                node_size,
                xhd=xhd,
                counts=counts,
                layouts="device,device/host",
            )
            self.assert_took(job, path(ranks, node_size, "cuda", "long", on_device=True))

    @for_each(ROUTES | {"pair": (2, 2)})
    def test_around_powers_of_two_by_default(self, ranks, node_size):
        counts = around(*(16 << shift for shift in range(20)))
        job = self.sweep("sums random", ranks, node_size, xhd={}, counts=counts)
        self.assert_calls(job, ranks, 6 * len(counts))

    @for_each({"shm": (4,), "pml": (1,), "both": (2,)})
    def test_cancellation_is_the_same_at_any_count(self, node_size):
        job = self.sweep("sums cancellation", 4, node_size, counts=[1, 4096])
        self.assert_short_and_long(job, 4, node_size, "host")

    def test_in_place_on_every_algorithm(self):
        settings = SMALL | {"node_short_size": 64, "link_short_size": KIB}
        algorithms = set()
        for ranks, node_size in (1, 1), *ROUTES.values():
            job = self.sweep(
                "sums random", ranks, node_size, xhd=settings, counts=COUNTS, in_place=1
            )
            algorithms |= job.column(ALGORITHM)
        self.assertEqual(
            algorithms,
            {"copy", "exchange", "slices", "halving-doubling"}
            | {"slices+exchange", "slices+halving-doubling"},
        )

    @for_each({"shm": (2, 2), "pml": (3, 1), "both": (4, 2)})
    def test_buffers_off_a_cache_line(self, ranks, node_size):
        layouts = ["host+4", "host+12", "host+4:host+12/host:host+60"]
        # Stores that bypass the cache need alignment.
        settings = {"streaming_size": "256k"}
        counts = [1, 67, 4099, 100_003]
        job = self.sweep(
            "sums random", ranks, node_size, xhd=settings, counts=counts, layouts=layouts
        )
        self.assert_calls(job, ranks, 2 * len(counts) * len(layouts))


class PredefinedOps(SweepCase):
    own_gpus = True

    def check(self, scenario, ranks, node_size=None, **options):
        """Returns the job and rank 0's count of its calls, all of which xhd must have served."""
        job = self.sweep(f"ops {scenario}", ranks, node_size, **options)
        made = job.facts("made")[0]
        self.assert_calls(job, ranks, made["calls"])
        return job, made

    def check_every_pairing(self, ranks, node_size, **options):
        job, made = self.check("every_pairing", ranks, node_size, **options)
        self.assertGreater(made["calls"], 300, "Open MPI accepts over 300 pairs of op and type")
        return job, made

    @for_each(ROUTES)
    def test_host(self, ranks, node_size):
        job, _ = self.check_every_pairing(ranks, node_size, counts=[2, 331], skew=1)
        self.assert_took(job, *(path(ranks, node_size, "host", n) for n in ("short", "long")))

    def test_one_rank_only_copies(self):
        job, _ = self.check_every_pairing(1, 1, counts=67)
        self.assert_paths(job, path(1, 1, "host", "short"))

    @for_each({isa: (isa,) for isa in ("baseline", "avx2", "avx512")})
    def test_instruction_set(self, isa):
        flags = {"avx2": " avx2", "avx512": " avx512bw"}
        with open("/proc/cpuinfo") as cpu:
            present = flags.get(isa, "") in cpu.read()
        if not present:
            job = self.sweep("sums random", 1, xhd={"isa": isa}, job={"check": False})
            self.assertNotEqual(job.status, 0, "this processor lacks the instructions")
            self.assertIn("coll_xhd_isa", job.stderr)
            return
        # Kernels differ by the number of sources, and by whether they also write for a peer.
        for ranks, settings in (2, SMALL), (3, SMALL | {"streaming_size": 0}), (5, {}):
            self.check_every_pairing(ranks, ranks, xhd=settings | {"isa": isa}, counts=211)
        job = self.sweep("sums random", 9, xhd={"isa": isa}, counts=["1-70", 100_003])
        self.assert_short_and_long(job, 9, 9, "host")

    @for_each({"shm": (3, 3), "pml": (2, 1)})
    def test_flush_to_zero(self, ranks, node_size):
        self.check_every_pairing(ranks, node_size, counts=[7, 131], flush=1, in_place=0)

    def check_kernels(self, ranks, node_size, **options):
        settings = SMALL | {"device_threshold": 0, "segment_size": 64 * KIB}
        job, made = self.check_every_pairing(
            ranks, node_size, xhd=settings, layouts="device", flush=1, **options
        )
        on_device = sum(row.calls for row in job.rows(0) if row.path.endswith("reduce-on-device"))
        self.assertEqual(on_device, made["with_kernel"], "calls that a kernel served")

    @on_gpu
    def test_device_kernels(self):
        self.check_kernels(3 if REAL_GPU else 5, 5, counts=531, in_place=0)

    @on_gpu
    def test_device_kernels_unaligned_over_links(self):
        self.check_kernels(2 if REAL_GPU else 3, 1, counts=331, in_place=1, skew=1)

    def test_device_buffers_reduced_on_host(self):
        options = {"counts": [2, 150], "layouts": "device/host:device/host", "flush": 1}
        job, _ = self.check_every_pairing(4, 2, xhd=SMALL | {"device_threshold": MIB}, **options)
        self.assert_took(job, path(4, 2, "cuda", "long"))

    @for_each({"host": ("host",), "device": ("device",)})
    def test_known_answers(self, memory):
        for node_size in 1, 5:
            options = {"counts": [1, 67, 4099], "layouts": memory}
            self.check("wrapping signedness", 2, node_size, **options)
            self.check("maxloc_tie", 5, node_size, **options)


class UserOps(SweepCase):
    def check(self, scenarios, ranks, node_size, memory, **options):
        layouts = ["host"] if memory == "host" else ["device", "host/device:host/device"]
        job = self.sweep(f"user_ops {scenarios}", ranks, node_size, layouts=layouts, **options)
        if ranks > 1:  # one rank only copies, which a GPU can do for any op
            self.assertEqual(job.column(PLACE), {"reduce-on-host"})
        return job

    VARIANTS = {
        f"{memory}_{route}": (*shape, memory)
        for memory in ("host", "cuda")
        for route, shape in (ROUTES | {"both": (5, 2), "self": (1, 1)}).items()
    }

    @for_each(VARIANTS)
    def test_derived_types(self, ranks, node_size, memory):
        job = self.check("small", ranks, node_size, memory, counts=[1, 5, 1201])
        self.assert_took(job, *(path(ranks, node_size, memory, n) for n in ("short", "long")))

    @for_each(VARIANTS)
    def test_awkward_elements(self, ranks, node_size, memory):
        """Elements that no chunk holds evenly, that are empty, and that share one pointer."""
        job = self.check("odd_sized empty", ranks, node_size, memory, counts=[1, 2, 45])
        self.assert_took(job, path(ranks, node_size, memory, "long"))
        job = self.check("aliased", ranks, node_size, memory, counts=1, in_place=1)
        self.assert_calls(job, ranks, 4 if memory == "host" else 8)

    @for_each(VARIANTS)
    def test_elements_of_one_mebibyte(self, ranks, node_size, memory):
        job = self.check("huge", ranks, node_size, memory, counts=[1, 3], in_place=ranks % 2)
        self.assertEqual(job.column(TRANSPORTS), {"pml" if ranks > 1 else "self"})

    @on_gpu
    def test_derived_types_with_default_settings(self):
        job = self.check("small odd_sized", 2, 2, "cuda", xhd={}, counts=[3, 1201], in_place=0)
        self.assert_took(job, path(2, 2, "cuda", "short"), path(2, 2, "cuda", "long"))

    @for_each({"shm": (6,), "pml": (1,), "both": (2,)})
    def test_maps_compose_in_rank_order(self, node_size):
        """A non-commutative op gets the whole vector at once. The second count fits the slots in
        shared memory even on 6 ranks; the third never does, and goes over the PML."""
        for ranks in 3, 4, 6:
            job = self.check("composition", ranks, node_size, "host", counts=[1, 4096, 12_289])
            paths = [path(ranks, node_size, "host", length) for length in ("short", "long")]
            self.assert_paths(job, *paths, path(ranks, 1, "host", "long"), rank=0)

    @for_each({"host": ("host",), "device": ("device",)})
    def test_one_pointer_twice_with_a_predefined_op(self, memory):
        for ranks, node_size in (1, 1), *ROUTES.values():
            job = self.sweep("sums aliased", ranks, node_size, layouts=memory, in_place=1)
            self.assert_calls(job, ranks, 1)


if harness.SANITIZED:

    class Leaks(SweepCase):
        """Open MPI leaks by itself, so only blocks that the plugin's own code allocated count."""

        @for_each(ROUTES)
        def test_none_from_the_plugin(self, ranks, node_size):
            logs = self.scratch()
            variables = {
                # Preloaded, the plugin is never unloaded, so its frames keep their module's name.
                "LD_PRELOAD": f"{harness.asan_library()}:{harness.PLUGIN_DIR}/mca_coll_xhd.so",
                "ASAN_OPTIONS": f"detect_leaks=1:symbolize=0:log_path={logs}/rank",
                "LSAN_OPTIONS": "exitcode=0",
            }
            job = self.sweep(
                "user_ops small odd_sized",
                ranks,
                node_size,
                counts=[2, 100],
                in_place=0,
                splits=[ranks, 2],
                layouts=["host", "device"] if harness.built_with_cuda() else "host",
                job={"rank_env": dict.fromkeys(range(ranks), variables)},
            )
            self.assertGreater(job.calls(), 0)
            text = "".join(log.read_text() for log in logs.iterdir())
            self.assertNotIn("AddressSanitizer:", text.replace("SUMMARY: AddressSanitizer:", ""))
            callers = re.findall(r"^ +#1 .*", text, re.MULTILINE)
            self.assertTrue(callers, f"LeakSanitizer did not even find Open MPI's leaks: {text}")
            self.assertEqual([frame for frame in callers if "mca_coll_xhd" in frame], [])
