# SPDX-License-Identifier: BSD-3-Clause
"""tools/layers on small made-up trees. tools/lint runs it on the real one."""

from harness import SOURCE, Case

ALGORITHM = "coll/xhd/algorithm/ring"
ONE_WAY = {
    "top/a.c": '#include "mca/top/a.h"\n#include "mca/low/b.h"\nint a(void) { return b(); }',
    "top/a.h": "int a(void);",
    "low/b.c": '#include "mca/low/b.h"\nint b(void) { return 0; }',
    "low/b.h": "#include <stddef.h>\nint b(void);",
    f"{ALGORITHM}.h": '#include "mca/low/b.h"',
}


class Layers(Case):
    def check(self, changes, *, built=True):
        source, build = self.scratch(), self.scratch()
        for name, text in (ONE_WAY | changes).items():
            path = source / "mca" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        for path in source.rglob("*.c") if built else ():
            folder = build / path.parent.relative_to(source) / ".libs"
            folder.mkdir(parents=True, exist_ok=True)
            self.execute(["cc", "-I", source, "-c", path, "-o", folder / f"la-{path.stem}.o"])
        return self.execute([SOURCE / "tools" / "layers", source, build], check=False)

    def assert_fault(self, job, *parts):
        self.assertEqual((job.status, job.stderr.count("layers: ")), (1, 1))
        for part in parts:
            self.assertIn(part, job.stderr)

    def test_one_way_passes(self):
        job = self.check({})
        self.assertEqual((job.status, job.stderr), (0, ""))

    def test_a_cycle_of_includes(self):
        job = self.check(
            {"low/c.h": '#include "mca/low/b.h"', "low/b.c": '#include "c.h"\nint b(void) {}'}
        )
        self.assert_fault(job, "among files", "mca/low/b.c includes mca/low/c.h")

    def test_a_cycle_behind_a_shared_header(self):
        job = self.check(
            {
                "top/both.h": "int x(void), y(void);",
                "top/x.c": '#include "mca/top/both.h"\nint x(void) { return y(); }',
                "top/y.c": '#include "mca/top/both.h"\nint y(void) { return x(); }',
            }
        )
        self.assert_fault(job, "mca/top/x.c uses y of mca/top/y.c", "y.c uses x of mca/top/x.c")

    def test_a_cycle_among_folders_alone(self):
        job = self.check({"top/c.h": "", "low/d.h": '#include "mca/top/c.h"'})
        self.assert_fault(job, "among folders", "mca/low/d.h includes mca/top/c.h")

    def test_an_algorithm_that_includes_mpi_or_cuda(self):
        for header in ("mpi.h", "opal/class/opal_list.h", "cuda.h", "mca/common/xhd/gpu.h"):
            with self.subTest(header):
                job = self.check(
                    {f"{ALGORITHM}.h": '#include "mca/low/c.h"', "low/c.h": f"#include <{header}>"}
                )
                self.assert_fault(job, f"mca/{ALGORITHM}.h > mca/low/c.h > {header}")

    def test_sources_that_are_not_built(self):
        self.assert_fault(self.check({}, built=False), "run make")
