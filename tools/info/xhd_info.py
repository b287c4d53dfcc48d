#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Shows this node as xhd sees it, and which fast paths work there.

Each path is tried by a two-rank job, under the MCA settings of the environment, so the answers are
those of xhd's own self-tests. The exit status is 1 if the plugin cannot run at all.
"""

from __future__ import annotations

import argparse
import ctypes
import ipaddress
import itertools
import json
import os
import re
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).absolute().parent
SEARCH_PATH = "OMPI_MCA_opal_mca_base_component_path"
JOB_SECONDS = 120
MIB = 1 << 20
MOST_RANKS = 1 << 24

# Causes whose cure is not their check's usual one.
CURES = {
    r"locked-memory": "raise ulimit -l where ranks start: in limits.conf, or for the batch daemon",
    r"(\w+_xgdr_\w+|coll_xhd_\w+) (turns it|is) off": "remove that setting",
    r"built without the CUDA": "install the CUDA Toolkit, and build xhd again",
    r"wrong bytes": "check the IOMMU (iommu=pt) and PCIe access control, which drop peer traffic",
    r"is not active": "check the cable and the subnet manager with ibv_devinfo",
    r"libibverbs": "install rdma-core 35 or newer",
}

Facts = dict[str, Any]


@dataclass
class Check:
    """`detail` is the cause if it is off."""

    name: str
    on: bool
    detail: str
    cure: str = ""

    def __post_init__(self) -> None:
        special = (cure for cause, cure in CURES.items() if re.search(cause, self.detail))
        self.cure = "" if self.on else next(special, self.cure)


def output_of(*command: str | Path, **variables: str) -> str:
    """All that a command prints, or why it printed nothing."""
    root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    result = subprocess.run(
        ["timeout", "--kill-after=5", str(JOB_SECONDS), *command],
        env=os.environ | root | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    return result.stdout + (f"\nstatus {result.returncode}" if result.returncode else "")


def first(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.MULTILINE)
    return found[1] if found else ""


def under_xhd(ranks: int, *command: str | Path, gpu: Facts | None = None, **mca: str) -> str:
    variables = {f"OMPI_MCA_{name}": value for name, value in mca.items()}
    if gpu:
        variables["CUDA_VISIBLE_DEVICES"] = gpu["visible_as"]
    launch = ["mpirun", "-np", str(ranks), "--host", "localhost:2", "--bind-to", "none"]
    return output_of(*launch, "--oversubscribe", "--mca", "coll", "xhd", *command, **variables)


def try_allreduce(gpu: Facts | None = None, **mca: str) -> str:
    """The reports of one checked sum."""
    bench = ["--sizes", "128k", "-i", "1", "-w", "0", "--memory", "device" if gpu else "host"]
    mca |= {"coll_xhd_report": "1", "btl_xgdr_report": "1", "coll_xhd_device_threshold": "64k"}
    return under_xhd(2, PROGRAMS / "xhd-bench", *bench, gpu=gpu, **mca)


def failure_in(report: str) -> str:
    errors = r"^(?:coll/xhd|btl/xgdr|xhd-\w+): (?:rank \d+ on \S+ )?(.*)"
    if not (status := first(r"^status (\d+)\Z", report)):
        return ""
    return (
        first(errors, report)
        or f"a test job ended with status {status}: {first(r'^([A-Za-z].*)', report)}"
    )


def judge(name: str, report: str, sign: str, cause: str, cure: str) -> Check:
    """On if the report's path has the sign; else `cause` finds the note."""
    failure = failure_in(report)
    if not failure and re.search(rf"^xhd: allreduce .*{sign} ", report, re.MULTILINE):
        return Check(name, True, "")
    return Check(
        name, False, failure or first(cause, report) or "MCA settings choose another path", cure
    )


# ---- What is there ----


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:  # sysfs refuses to read an empty entry
        return ""


def affinity(device: Path) -> Facts:
    node = read(device / "numa_node")
    return {
        "numa_node": int(node) if node.isdigit() else None,
        "cpus": read(device / "local_cpulist"),
    }


def find_gpus() -> tuple[list[Facts], str, str]:
    """The GPUs, the driver's version, and why there are none."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return [], "", "there is no NVIDIA driver (libcuda.so.1)"
    count, device, version = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name, bus = ctypes.create_string_buffer(256), ctypes.create_string_buffer(32)
    driver.cuDriverGetVersion(ctypes.byref(version))
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpus = []
    for index in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetPCIBusId(bus, len(bus), device)
        address = bus.value.decode().lower()
        gpus.append(
            {"index": index, "name": name.value.decode(), "pci": address, "nearest_port": None}
            | {"visible_as": visible[index].strip() if visible[0] else str(index)}
            | affinity(Path("/sys/bus/pci/devices", address))
        )
    cuda = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return gpus, cuda, f"the driver sees no GPU (CUDA error {status})"


def find_gids(port: Path) -> list[Facts]:
    gids = []
    for entry in sorted((port / "gids").iterdir(), key=lambda entry: int(entry.name)):
        address = ipaddress.IPv6Address(read(entry) or "::")
        if int(address) % (1 << 64):
            kind = read(port / "gid_attrs/types" / entry.name)
            gids.append(
                {"index": int(entry.name), "gid": str(address.ipv4_mapped or address), "type": kind}
            )
    return gids


def find_ports() -> list[Facts]:
    return [
        {
            "name": f"{port.parts[-3]}:{port.name}",
            "state": read(port / "state").rpartition(" ")[2].lower(),
            "link": read(port / "link_layer"),
            "rate": read(port / "rate").partition(" (")[0],
            "gids": find_gids(port),
            "used_gid": None,
        }
        | affinity(port.parents[1] / "device")
        for port in sorted(Path("/sys/class/infiniband").glob("*/ports/*"))
    ]


def find_plugin(versions: Facts) -> Check:
    """Also lets the later checks find a plugin that Open MPI would not."""

    def look() -> bool:
        about = output_of("ompi_info", "--parsable")
        versions["open_mpi"] = first(r"^ompi:version:full:(.*)", about)
        for name in "coll:xhd", "btl:xgdr":
            versions[name.replace(":", "_")] = first(
                rf'^mca:{name}:version:"?component:([\d.]+)', about
            )
        return bool(versions["coll_xhd"])

    if look():
        return Check("plugin", True, "")
    if not versions["open_mpi"]:
        return Check(
            "plugin", False, "ompi_info does not run", "put Open MPI's programs on the PATH"
        )
    for folder in PROGRAMS.parent / "lib/openmpi", PROGRAMS.parent / ".libs":
        if (folder / "mca_coll_xhd.so").exists():
            os.environ[SEARCH_PATH] = f"{folder}:SYSTEM_DEFAULT"
            if look():
                cure = f"export {SEARCH_PATH}={shlex.quote(os.environ[SEARCH_PATH])}"
                return Check("plugin", False, f"Open MPI does not look in {folder}", cure)
    cause = failure_in(try_allreduce()) if SEARCH_PATH in os.environ else ""
    return Check(
        "plugin",
        False,
        cause or "Open MPI cannot load mca_coll_xhd.so",
        "build and install xhd for this Open MPI",
    )


def check_limits(limits: Facts, has_ports: bool) -> list[Check]:
    locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    limits["locked_memory"] = None if locked == resource.RLIM_INFINITY else locked
    shm = shutil.disk_usage("/dev/shm")
    limits |= {"shm_total": shm.total, "shm_free": shm.free}
    unlimited = limits["locked_memory"] is None
    lock = "unlimited" if unlimited else f"the locked-memory limit is {locked >> 10} KiB"
    return [
        Check(
            "locked memory",
            unlimited or not has_ports,
            lock + ("" if has_ports or unlimited else ", which only RDMA needs"),
        ),
        Check(
            "/dev/shm",
            shm.free >= 4 * MIB * (os.cpu_count() or 1),
            f"{shm.free // MIB} of {shm.total // MIB} MiB free",
            "Open MPI needs 4 MiB for each rank, though xhd none: enlarge it (docker --shm-size)",
        ),
    ]


# ---- What works ----


def check_rdma(ports: list[Facts]) -> Check:
    report = try_allreduce(coll_xhd_node_size="1")
    for port in ports:
        index = first(rf"^xgdr: rail {re.escape(port['name'])} gid_index=(\d+)", report)
        port["used_gid"] = int(index) if index else None
    cause = r"^xhd: note: xgdr is not used because of rank \d+: (.*)"
    cure = "between nodes the PML takes over; see ibv_devinfo, and leave xgdr in --mca btl"
    return judge("RDMA (xgdr)", report, "xgdr(-staged)?", cause, cure)


def check_gpudirect(gpu: Facts, method: str, cure: str) -> Check:
    report = try_allreduce(gpu, coll_xhd_node_size="1", btl_xgdr_gpudirect=method)
    gpu["nearest_port"] = first(r"^xgdr: note: GPUDirect on (\S+)", report) or None
    return judge(
        f"GPU {gpu['index']} {method}",
        report,
        "xgdr",
        rf"staging, because.* {method}: ([^;\n]*)",
        cure,
    )


def check_gpu(gpu: Facts, has_rdma: bool) -> list[Check]:
    cause = r"^xhd: note: device buffers are (?:reduced on the host|not supported)[^:]*: (.*)"
    name = f"GPU {gpu['index']}"
    kernels = judge(
        f"{name} kernels",
        try_allreduce(gpu, coll_xhd_node_size="1", coll_xhd_link="pml"),
        "reduce-on-device",
        cause,
        "update the driver, or build xhd with --with-cuda-arch for this GPU; "
        "two ranks must be able to share it",
    )
    if not kernels.on:
        return [kernels]
    cure = "give the ranks one IPC and PID namespace (docker --ipc=host), and keep MIG off"
    checks = [
        kernels,
        judge(f"{name} IPC", try_allreduce(gpu, coll_xhd_cuda_direct="0"), "cuda-ipc", cause, cure),
    ]
    if has_rdma:
        checks += [
            check_gpudirect(
                gpu,
                "dma-buf",
                "it needs Linux 5.12, a driver for CUDA 11.7, and NVIDIA's open kernel modules",
            ),
            check_gpudirect(gpu, "peermem", "modprobe nvidia-peermem; either of the two is enough"),
        ]
    return checks


def survey() -> Facts:
    about = output_of(PROGRAMS / "xhd-explain")
    gpus, driver, no_gpu = find_gpus()
    versions = {"xhd": first(r"^version (.*)", about), "cuda_driver": driver}
    ports, limits = find_ports(), dict[str, Any]()
    checks = [find_plugin(versions)]
    if versions["coll_xhd"]:
        cure = "give the ranks one user and one IPC namespace, and raise kernel.shmmni and shmall"
        checks.append(judge("shared memory", try_allreduce(), "shm", r"^xhd: note: (shm .*)", cure))
        checks.append(rdma := check_rdma(ports))
        if not gpus:
            checks.append(
                Check(
                    "GPU",
                    False,
                    no_gpu,
                    "for device buffers, install the driver and check nvidia-smi",
                )
            )
        elif first(r"^cuda (\d)", about) != "1":
            checks.append(Check("GPU", False, "xhd was built without the CUDA Toolkit"))
        else:
            checks += [check for gpu in gpus for check in check_gpu(gpu, rdma.on)]
    checks += check_limits(limits, bool(ports))
    return {"host": socket.gethostname(), "versions": versions, "gpus": gpus, "ports": ports} | {
        "limits": limits,
        "checks": [asdict(check) for check in checks],
    }


def collectives() -> list[str]:
    rows = output_of(PROGRAMS / "xhd-bench", "--list", "--collective", "blocking", "--sizes", "4")
    return re.findall(r"(?m)^(\w+):\d+$", rows)


def explain(chosen: list[str], ranks: int, nodes: int, per_gpu: int, link: str) -> Facts:
    per_node = -(-ranks // nodes)
    find_plugin({})
    has_xgdr = link == "xgdr" or (link == "auto" and check_rdma([]).on)
    paths: list[Facts] = []
    for sharing in 0, per_gpu:
        numbers = map(str, (ranks, per_node, sharing, int(has_xgdr)))
        answer = under_xhd(1, PROGRAMS / "xhd-explain", *numbers, *chosen)
        if failure := failure_in(answer):
            sys.exit(f"xhd-info: {failure}")
        rows = re.findall(r"(?m)^path (\w+) (\d+) (.*)", answer)
        for (name, words), run in itertools.groupby(rows, key=lambda row: (row[0], row[2])):
            sizes = [int(row[1]) for row in run]
            path = {"collective": name, "from": sizes[0], "to": sizes[-1]}
            keys = "memory", "algorithm", "transports", "place"
            path |= dict(zip(keys, words.split(), strict=True))
            # A barrier has no buffers, and so the same path both times.
            paths += [path] * (path not in paths)
    paths.sort(key=lambda path: chosen.index(path["collective"]))
    return {"ranks": ranks, "ranks_per_node": per_node, "ranks_per_gpu": per_gpu, "paths": paths}


# ---- The screen ----


def nearness(thing: Facts) -> str:
    return (
        ""
        if thing["numa_node"] is None
        else f", NUMA node {thing['numa_node']} (CPUs {thing['cpus']})"
    )


def print_survey(facts: Facts) -> None:
    versions = {name: version or "missing" for name, version in facts["versions"].items()}
    print(
        f"xhd {versions['xhd']} on {facts['host']}: Open MPI {versions['open_mpi']}, "
        f"coll/xhd {versions['coll_xhd']}, btl/xgdr {versions['btl_xgdr']}, "
        f"CUDA driver {versions['cuda_driver']}"
    )
    for gpu in facts["gpus"]:
        port = f", nearest port {gpu['nearest_port']}" if gpu["nearest_port"] else ""
        print(f"GPU {gpu['index']}: {gpu['name']} at {gpu['pci']}{nearness(gpu)}{port}")
    for port in facts["ports"]:
        used = {port["used_gid"]: ", used"}
        gids = (
            f"{gid['index']} {gid['gid']} ({gid['type']}{used.get(gid['index'], '')})"
            for gid in port["gids"]
        )
        print(
            f"Port {port['name']}: {port['state']}, {port['link']}, {port['rate']}{nearness(port)}"
        )
        print(f"    GIDs: {', '.join(gids)}")
    print()
    for check in facts["checks"]:
        head = f"{check['name']:<15}{'on' if check['on'] else 'OFF':<5}"
        for text in check["detail"], check["cure"] and f"cure: {check['cure']}":
            if text or head.strip():
                lines = textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
                print((head + ("\n" + " " * len(head)).join(lines)).rstrip())
            head = " " * len(head)


def print_paths(facts: Facts) -> None:
    def size(count: int) -> str:
        power = (count.bit_length() - 1) // 10
        return f"{count >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"

    print(
        f"Floats on {facts['ranks']} ranks, {facts['ranks_per_node']} to a node "
        f"and {facts['ranks_per_gpu']} to a GPU, at each power of two.\n"
        "A size is the whole vector of a reduction or bcast, and else one block."
    )
    for name, paths in itertools.groupby(facts["paths"], key=lambda path: path["collective"]):
        print(f"\n{name}:")
        for path in paths:
            sizes = f"{size(path['from'])} to {size(path['to'])}" if path["to"] else ""
            words = f"{path['algorithm']:<27}{path['transports']:<15}{path['place']}"
            print(f"{path['memory']:<6}{sizes:<20}{words}")


def names(text: str) -> list[str]:
    known = collectives()
    words = [word.strip().removeprefix("mpi_") for word in text.lower().split(",")]
    if not set(words) <= {*known, "all"}:
        raise argparse.ArgumentTypeError(f"'{text}': choose from {', '.join(known)} and all")
    return known if "all" in words else list(dict.fromkeys(words))


def count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= MOST_RANKS:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to {MOST_RANKS}")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="xhd-info", description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print the same as JSON")
    add("--version", action="store_true", help="print xhd's version")
    add("--explain", action="store_true", help="print instead the path of a collective by its size")
    add(
        "--collective",
        type=names,
        metavar="LIST",
        help="for --explain: names of blocking ones, or all (default allreduce)",
    )
    add("--ranks", type=count, metavar="N", help="of the job (default 2)")
    add("--nodes", type=count, metavar="N", help="which the ranks fill in order (default 1)")
    add(
        "--ranks-per-gpu",
        type=count,
        metavar="N",
        help="that take turns on one, without MPS (default 1)",
    )
    add(
        "--link",
        type=lambda text: text.strip().lower(),
        choices=("auto", "xgdr", "pml"),
        help="between nodes (default: what works here)",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if options.version:
        print("xhd-info", first(r"^version (.*)", output_of(PROGRAMS / "xhd-explain")))
        return 0
    ranks, nodes = options.ranks or 2, options.nodes or 1
    if not options.explain and any(
        (options.collective, options.ranks, options.nodes, options.ranks_per_gpu, options.link)
    ):
        parser.error("--collective, --ranks, --nodes, --ranks-per-gpu and --link go with --explain")
    if nodes > ranks:
        parser.error(f"--nodes {nodes}: there are only {ranks} ranks")
    if options.explain:
        link = options.link or ("auto" if nodes > 1 else "pml")
        facts = explain(
            options.collective or ["allreduce"], ranks, nodes, options.ranks_per_gpu or 1, link
        )
    else:
        facts = survey()
    if options.json:
        print(json.dumps(facts, indent=2))
    else:
        (print_paths if options.explain else print_survey)(facts)
    return 0 if options.explain or facts["versions"]["coll_xhd"] else 1


if __name__ == "__main__":
    sys.exit(main())
