# SPDX-License-Identifier: BSD-3-Clause
"""Jobs on test/with-hosts, over TCP and with default parameters: results, and bytes on the wire."""

import re

from harness import ALGORITHM, KIB, MIB, TEST_DIR, TRANSPORTS, unsanitized
from job.cases import ACROSS, BENCH, COMPARE, SCRIPT_ENV, JobCase, command_line
from sweeps import for_each

# The headers of TCP, its acknowledgements, and what starts and ends a job.
SHARE_OF_HEADERS, BYTES_OF_A_JOB = 0.03, 200 * KIB


class NetworkCase(JobCase):
    def job_on(self, hosts, program, mca=None):
        """The words of a job with so many ranks on each host."""
        names = ",".join(f"h{host}:{ranks}" for host, ranks in enumerate(hosts, 1))
        mca = ACROSS | (mca or {})
        return self.mpirun_command(sum(hosts), program, mca=mca, options=["--host", names])


class Results(NetworkCase):
    @for_each(
        {
            "5_hosts_with_delay": ([1] * 5, ["--delay", "0.3"], "pml"),
            "6_hosts": ([1] * 6, [], "pml"),
            "3_hosts_of_2": ([2] * 3, ["--rate", "2gbit"], "shm+pml"),
            "unequal_hosts": ([2, 1, 3], ["--rate", "2gbit"], "shm+pml"),
        }
    )
    def test_on(self, hosts, network, transports):
        program = [self.program("harm/every_collective"), 1, 1500, 16352, 16353, 120032]
        job = self.execute([*self.on_hosts(len(hosts), *network), *self.job_on(hosts, program)])
        self.assertIn(transports, job.column(TRANSPORTS, 0))
        for name, algorithm in {"allreduce": "halving-doubling", "reduce": "pairwise"}.items():
            self.assertIn(algorithm, "".join(job.of(name).column(ALGORITHM, 0)))

    def test_with_a_low_eager_limit_on_one_host(self):
        """The pieces of the two directions then differ, and may be more than a window."""
        limit = 'if [ "$(hostname)" = h1 ]; then export OMPI_MCA_btl_tcp_eager_limit=5000; fi'
        program = ["sh", "-c", f'{limit}; exec "$@"', "sh", self.program("harm/op_on_records")]
        job = self.execute([*self.on_hosts(3), *self.job_on([1] * 3, program)])
        self.assertEqual(job.column(TRANSPORTS), {"pml"})


@unsanitized
class Traffic(NetworkCase):
    def measure(self, hosts, *words):
        """The job, and for each host the bytes that it has received and sent."""
        counting = f"""for host in $(seq {len(hosts)}); do
            {TEST_DIR}/with-hosts h$host grep wire: /proc/net/dev; done"""
        script = f"{command_line(self.job_on(hosts, [BENCH, *words, '--warmup', 0]))} && {counting}"
        job = self.execute([*self.on_hosts(len(hosts)), "sh", "-c", script])
        rows = [list(map(int, line.split())) for line in re.findall(r"wire:(.*)", job.stdout)]
        self.assertEqual(len(rows), len(hosts))
        return job, [(row[0], row[8]) for row in rows]

    @for_each(
        {
            "3_hosts": ([1] * 3,),
            "6_hosts": ([1] * 6,),
            "7_hosts": ([1] * 7,),
            "3_hosts_of_2": ([2] * 3,),
            "unequal_hosts": ([2, 1, 2],),
        }
    )
    def test_no_link_carries_more_than_it_must(self, hosts):
        count, ranks = len(hosts), sum(hosts)
        vector = ranks * MIB
        # A host receives all other hosts' blocks, and sends its own to each of them.
        blocks = max(1 - min(hosts) / ranks, (count - 1) * max(hosts) / ranks)
        bounds = {"allreduce": 2 * (count - 1) / count, "reduce": 1, "bcast": 1}
        bounds |= {"reduce_scatter_block": blocks, "reduce_scatter": blocks, "allgather": blocks}
        for name, vectors in bounds.items():
            with self.subTest(name):
                size = vector // ranks if name == "allgather" else vector
                job, links = self.measure(hosts, "-C", name, "--sizes", size, "--iterations", 1)
                least = vectors * vector * job.of(name).calls()
                most = least * (1 + SHARE_OF_HEADERS) + BYTES_OF_A_JOB
                self.assertTrue(0 < least <= max(map(max, links)) <= most, (least, links))

    @for_each({name: (name,) for name in ("reduce", "bcast")})
    def test_a_short_call_takes_one_message_for_each_other_host(self, name):
        """xhd-bench's own messages are empty, so they count for little beside these."""
        calls, size = 500, 4 * KIB
        job, links = self.measure([1] * 8, "-C", name, "--sizes", size, "--iterations", calls)
        self.assertEqual(job.of(name).column(ALGORITHM), {"tree"})
        messages = sum(sent for _, sent in links) / (calls * size)
        self.assertTrue(7 <= messages < 9, messages)


@unsanitized
class Race(JobCase):
    def test_links_have_their_rate_and_delay(self):
        """No time can be shorter than the links allow, however busy the machine is."""
        self.on_hosts(2)
        words = [
            "--hosts",
            " 1 + 1",
            "--rate",
            "100 Mbit/s",
            "--delay",
            "2ms",
            "--peers",
            "Default",
        ]
        words += ["--sizes", "4:1m", "--rounds", 1, "--output", self.scratch(), "--", "-f", 262144]
        job = self.execute(
            [COMPARE, *words],
            env=SCRIPT_ENV | {f"OMPI_MCA_{name}": value for name, value in ACROSS.items()},
        )
        short, long = (float(time) for time in re.findall(r"(?m)^ *\d+ \w*B +(\S+)", job.stdout))
        self.assertGreater(short, 1000)
        self.assertGreater(long, (MIB - 64 * KIB) * 8 / 100)
        self.assertIn(
            f"bound of {MIB * 8 / 100:.0f} at 1 MiB: xhd {MIB * 8 / 100 / long:.0%}", job.stdout
        )

    def test_bad_arguments(self):
        for command, cause in (
            ([COMPARE, "--hosts", 1], "2 to 99 hosts"),
            ([COMPARE, "--hosts", 2, "--rate", "400m"], "no rate"),
            ([COMPARE, "--rate", "400mbit"], "need --hosts"),
            ([COMPARE, "--peers", "gloo"], "this race takes"),
            ([TEST_DIR / "with-hosts", "--rate", "fast", 2, "true"], "--rate 'fast'"),
            ([TEST_DIR / "with-hosts", 2], "and a command"),
        ):
            job = self.execute(command, check=False)
            self.assertEqual(job.status, 2)
            self.assertIn(cause, job.stderr)
