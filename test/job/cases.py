# SPDX-License-Identifier: BSD-3-Clause
"""What the tests of whole jobs share beyond the harness."""

import os
import shlex
import shutil
import subprocess

from harness import BUILD, DEFAULT_MCA, SOURCE, TEST_DIR, Case

JOB_DIR = TEST_DIR / "job"
BENCH = BUILD / "tools" / "xhd-bench"
COMPARE = SOURCE / "tools" / "compare"

# The harness's settings, but for the choice of xhd, for scripts that call mpirun by themselves.
SCRIPT_ENV = {
    f"OMPI_MCA_{name}": value
    for name, value in DEFAULT_MCA.items()
    if not name.startswith(("coll", "opal_mca_base"))
}

# mpirun otherwise waits a second for each signal that it sends to the ranks of a failed job.
END_AT_ONCE = {"odls_base_sigkill_timeout": 0}

# For a job under test/with-hosts.
ACROSS = {"btl": "self,vader,tcp", "btl_tcp_if_include": "wire", "oob_tcp_if_include": "wire"}


def host_path(algorithm, transports):
    return f"host {algorithm} {transports} reduce-on-host"


# What a short and a long vector take on one host, with the settings that lead there.
OVER_SHM = (host_path("exchange", "shm"), host_path("slices", "shm"))
OVER_PML = (host_path("exchange", "pml"), host_path("halving-doubling", "pml"))
OVER_BOTH = (
    host_path("exchange", "shm+pml"),
    host_path("slices+halving-doubling", "shm+pml"),
)
# What a short vector takes on a new communicator, until enough of them or a long one have come.
COLD = OVER_PML[0]
# What a long vector takes whose op is not commutative, since it may not be cut to fit the slots.
UNCUT = OVER_PML[1]
ROUTES = {"shm": ({}, OVER_SHM), "pml": ({"node_size": 1}, OVER_PML)}


def command_line(words):
    return shlex.join(map(str, words))


class JobCase(Case):
    def job_program(self, name, *words):
        return [self.program(f"job/{name}"), *words]

    def plain_job(self, ranks=2, **keywords):
        """Runs one short and one long checked sum."""
        return self.mpirun(ranks, self.job_program("traffic", "plain"), **keywords)

    def isolating(self, script, *namespaces):
        """The words that run a command under one of the scripts that need namespaces."""
        unshare = ["unshare", "--map-root-user", *namespaces]
        trial = subprocess.run([*unshare, "true"], capture_output=True, text=True, check=False)
        if trial.returncode != 0:
            self.skipTest(f"no namespaces for this user: {trial.stderr.strip()}")
        return [*unshare, JOB_DIR / script]

    def on_hosts(self, count, *options):
        """The words that run a command on the first of so many hosts, named h1, h2, ..."""
        if not shutil.which("ip", path=os.environ["PATH"] + ":/usr/sbin:/sbin"):
            self.skipTest("install iproute2")
        self.isolating("", "--mount", "--net")
        return [TEST_DIR / "with-hosts", *options, count]

    def folder_of(self, scripts):
        """A new folder of shell scripts, given as {relative path: text}."""
        folder = self.scratch()
        for name, text in scripts.items():
            path = folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"#!/bin/sh\n{text}\n")
            path.chmod(0o755)
        return folder

    def assert_holds(self, text, *parts):
        for part in parts:
            self.assertIn(str(part), text)
