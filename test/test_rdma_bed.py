# SPDX-License-Identifier: BSD-3-Clause
"""test/with-rdma itself, the GPUDirect shim, and xgdr on a machine without an RDMA device."""

import os
import shlex
from pathlib import Path

from harness import TRANSPORTS, Case, unsanitized
from rdma.guest import ALONE, STOCK, UNASKED, WITH_RDMA, RdmaCase


class BedCase(Case):
    def without_devices(self, command, **job):
        """Hides this machine's RDMA devices, if it has any."""
        if Path("/sys/class/infiniband").exists():
            hide = (
                'for d in /dev /sys/class; do mount -t tmpfs tmpfs $d/infiniband; done; exec "$@"'
            )
            command = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh", *command]
        return self.execute(command, **job)


class Wrapper(BedCase):
    in_guest = True

    @unsanitized
    def test_passes_everything_through(self):
        folder = self.scratch() / "a folder, with a comma"
        folder.mkdir()
        (folder / "input").write_bytes(noise := os.urandom(200_000))
        words = ["", "it's", '"$HOME" \\', "two\nlines", "*", "a=b"]
        script = 'printf "[%s]" "$@" "$ODD" "$PWD"; cat >copy; cat input >/dev/stderr; exit 7'
        command = shlex.join([str(WITH_RDMA), "sh", "-c", script, "sh", *words])
        job = self.execute(
            ["sh", "-c", f"{command} <input 2>errors"],
            env={"ODD": "'\n$x"},
            cwd=folder,
            timeout=600,
            check=False,
        )
        self.assertEqual(job.status, 7)
        self.assertEqual(job.stdout, "".join(f"[{w}]" for w in [*words, "'\n$x", folder]))
        self.assertEqual((folder / "copy").read_bytes(), noise)
        # A first run tells what it installs.
        self.assertTrue((folder / "errors").read_bytes().endswith(noise))

    def test_nests_with_the_stand_in_and_needs_no_settings(self):
        command = [self.program("mpi/sums"), "rank_sums", "layouts=device", "counts=70000"]
        xhd = {"node_size": 1}
        words = self.mpirun_command(2, command, xhd=xhd, mca=ALONE, cuda=True)
        job = self.execute([WITH_RDMA, "env", "-u", "TMPDIR", *words], timeout=600)
        self.assert_paths(job, "cuda halving-doubling xgdr reduce-on-device")

    def test_refuses_bad_usage(self):
        for words, text in ([], "no command"), (["--fast", "true"], "unknown option '--fast'"):
            job = self.execute([WITH_RDMA, *words], check=False)
            self.assertEqual(job.status, 2)
            self.assertIn(text, job.stderr)

    def test_real_needs_a_device(self):
        job = self.without_devices([WITH_RDMA, "--real", "echo", "ran"], check=False)
        self.assertEqual((job.status, job.stdout), (1, ""))
        self.assertIn("no RDMA device", job.stderr)


class Shim(RdmaCase):
    def test_refuses_an_inline_send_from_device_memory(self):
        job = self.execute([*self.cuda_wrapper(), self.program("rdma/inline_send")], check=False)
        self.assertNotEqual(job.status, 0)
        self.assertIn("fake-verbs: an inline send from device memory", job.stderr)


class NoDevice(BedCase):
    def sums(self, check=True, **job):
        command = [self.program("mpi/sums"), "rank_sums"]
        return self.without_devices(self.mpirun_command(2, command, **job), check=check)

    def test_is_silent(self):
        job = self.sums(mca=UNASKED, xhd={"node_size": 1, "report": 0})
        self.assertEqual(job.stdout + job.stderr, "")

    def test_xhd_takes_the_pml_and_notes_why(self):
        job = self.sums(mca=UNASKED, xhd={"node_size": 1})
        self.assertEqual(job.column(TRANSPORTS), {"pml"})
        self.assertRegex(job.notes(0, of_link=True)[0], "xgdr is not used.*device")

    def test_says_why_when_named(self):
        job = self.sums(mca=STOCK | ALONE, check=False)
        self.assertNotEqual(job.status, 0)
        self.assertRegex(
            job.stderr, "btl/xgdr: .*cannot run: there is no InfiniBand or RoCE device"
        )
