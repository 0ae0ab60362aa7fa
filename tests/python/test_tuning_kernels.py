"""Users' kernels, from their declaration through the real daemon to a plain call."""

import itertools
import json
import signal
import sys
import unittest
from pathlib import Path

from support import IS_EMULATED, KERNELS, DaemonTest

from tiletune import Client, Custom, Matmul

LOAD = f"--load={KERNELS / 'plain.py'}"
BEST = {"block": 64, "order": "nm", "fast": True}
FIRST = {"block": 32, "order": "mn", "fast": False}
CALL = """
import json, numpy as np, plain
def call(m, **options):
    a, b, out = np.ones((m, 8), "f4"), np.ones((8, 12), "f4"), np.empty((m, 12), "f4")
    print(json.dumps(plain.blocked(a, b, out, **options)))
"""


def blocked(m):
    return f"matmul --m {m} --n 12 --k 8 --kernel blocked"


class TuningTest(DaemonTest):
    def test_a_kernel_that_misbehaves_in_every_way_is_tuned_to_its_true_best(self):
        self.start(LOAD, "--launch-timeout=2s")
        problem = "matmul --m 9 --n 11 --k 300 --kernel unruly"
        self.assertEqual(self.answer(f"tune {problem}")["tiling"], {"knobs": {"how": "best"}})
        expected = {
            "abort": "CRASHED.*Aborted",
            "hang": "TIMED_OUT.*after 2.00 s",
            "raise": r"LAUNCH_FAILED: ValueError: no such luck \(plain.py:\d+\)",
            "exit": "LAUNCH_FAILED: SystemExit",
            "cheat": r"WRONG_RESULT: out\[3, 5\] is .* 1 wrong in all",
            "skip": r"WRONG_RESULT: out\[8, 10\] is nan",
            "overrun": "WRONG_RESULT: memory next to the output",
            "scribble": "WRONG_RESULT: a was changed",
        }
        failures = self.failures(problem, "how")
        self.assertEqual(failures.keys(), expected.keys())
        for how, pattern in expected.items():
            self.assertRegex(failures[how], pattern)
        child = Path("/proc", (self.folder / "child").read_text(), "cmdline")
        self.assertFalse(child.exists() and child.read_text(), "a crashed kernel's child ends too")

    def test_no_poison_lets_a_kernel_pass_that_leaves_work_undone(self):
        self.start(LOAD)
        problem = "custom --sizes count=6 --kernel"
        self.assertIn("reads out", self.cli(f"tune {problem} adding_1", code=1).stderr)
        self.assertEqual(
            self.answer(f"tune {problem} adding_0")["tiling"]["knobs"], {"idle": False}
        )
        self.assertEqual(self.answer(f"tune {problem} mask")["tiling"]["knobs"], {"leaves": ""})

    def test_a_kernel_that_may_not_borrow_gets_no_table(self):
        self.start(LOAD)
        rows = "m,n,k,kernel\n1|9,8,8,never_borrows\n"
        done = self.cli("warmup --cover-m -", stdin=rows, code=3)
        self.assertIn("or with borrow=False, cannot have a table", done.stderr)

    def test_without_the_code_a_table_is_served_only_once_a_rule_has_allowed_it(self):
        def table_of(problem):
            self.start(LOAD, db="unused.db")
            row = self.answer(f"lookup {problem}")
            m = row["problem"]["matmul"]["m"]
            run = {"least": m, "greatest": m, "written_for": m, "tiling": row["tiling"]}
            row |= {"source": "SOURCE_COVERED", "table": {"size": "m", "rows": [run]}}
            return json.dumps(row) + "\n", f"{problem} --kernel-version {row['kernel_version']}"

        unruled = "matmul --m 5 --n 8 --k 8 --kernel never_borrows"
        for number, (problem, at_last) in enumerate(
            [(unruled, "DEFAULT"), (blocked(16), "COVERED")]
        ):
            line, key = table_of(problem)
            for flags, expected in (((), "DEFAULT"), ((LOAD,), at_last)):
                self.start(*flags, db=f"{number}.db")
                self.cli("import -", stdin=line)
                self.start(db=f"{number}.db")
                self.assertEqual(self.answer(f"lookup {key}")["source"], f"SOURCE_{expected}")

    def test_every_layout_and_type_reaches_the_kernel_as_the_problem_stores_it(self):
        self.start(LOAD)
        for flags in ("--trans-b --bias", "--lda 9 --ldb 20 --ldc 13", "--batch 3 --shared-b"):
            answer = self.answer(f"tune {blocked(16)} {flags}")
            self.assertEqual(answer["search"]["candidates_failed"], 0, flags)
            self.assertEqual(answer["tiling"]["knobs"], {**BEST, "block": 16})
        for flags in ("--shape 4,50", "--shape 3,20,5 --axis 1 --dtype f16"):
            answer = self.answer(f"tune softmax {flags} --kernel rows")
            self.assertEqual(answer["tiling"]["knobs"], {"how": "stable"})
            self.assertEqual(answer["search"]["candidates_failed"], 1)

    def test_custom_problems_may_write_their_inputs_or_return_their_results(self):
        self.start(LOAD)
        problem = "custom --sizes tokens=32,hidden=10 --kernel scale_in_place"
        self.assertEqual(self.answer(f"tune {problem}")["tiling"]["knobs"], {"step": 4})
        self.assertRegex(self.failures(problem, "step")[8], r"WRONG_RESULT: x\[31, 0\]")
        near = self.answer("lookup custom --sizes hidden=10,tokens=40 --kernel scale_in_place")
        self.assertEqual(
            (near["source"], near["tiling"]["knobs"]), ("SOURCE_BORROWED", {"step": 4})
        )
        problem = "custom --sizes count=9 --kernel returning"
        self.assertEqual(self.answer(f"tune {problem}")["tiling"]["knobs"], {"off_by": 0})
        self.assertRegex(self.failures(problem, "off_by")[1], r"the result\[3\] is 7, .* be 6")

    def test_a_billion_points_are_sampled_and_the_best_is_found(self):
        self.start(LOAD)
        answer = self.answer("tune softmax --shape 2,5 --kernel vast --budget 5m --seed 1")
        self.assertLess(answer["search"]["candidates_total"], 20000)
        self.assertEqual(answer["tiling"]["knobs"], {f"k{i}": 3 + i % 5 for i in range(9)})

    def test_variants_are_compiled_in_parallel_and_a_bad_one_costs_only_itself(self):
        self.start(LOAD, "--compile-jobs=3", "--compile-timeout=2s")
        problem = "softmax --shape 2,5 --kernel compiled"
        answer = self.answer(f"tune {problem}")
        self.assertEqual(answer["tiling"]["knobs"], {"tile": 9, "stride": 2})
        failures = self.failures(problem, "tile")
        self.assertEqual(failures.keys(), {13, 14})
        self.assertRegex(failures[13], "compiling failed: RuntimeError: 13 does not compile")
        self.assertRegex(failures[14], "compiling was stopped after 2 s")
        builds = [file.read_text().split() for file in self.folder.glob("built-*")]
        spans = sorted((float(start), float(end)) for _, start, end in builds)
        self.assertTrue(any(later[0] < span[1] for span, later in itertools.pairwise(spans)))

    def test_rules_that_crash_or_raise_fail_only_their_request(self):
        self.start(LOAD)
        problem = "softmax --kernel badly_ruled --shape"
        self.assertIn("Aborted", self.cli(f"lookup {problem} 1,5", code=1).stderr)
        self.assertIn("ZeroDivisionError", self.cli(f"tune {problem} 2,5", code=2).stderr)
        self.assertEqual(self.answer(f"lookup {problem} 3,5")["source"], "SOURCE_DEFAULT")

    def test_bad_requests_name_their_cause(self):
        self.start(LOAD)
        for words, message in {
            f"tune {blocked(7)}": "`valid` allows no knobs",
            f"tune {blocked(16)} --dtype bf16": "NumPy arrays, which have no bf16",
            f"tune {blocked(16)} --activation relu": "no parameter `activation`",
            f"tune {blocked(16)} --max-cores 1": "takes no constraints",
            f"tune {blocked(16)} --target Ascend910B1": "runs on cpu",
            "tune softmax --shape 4,4 --kernel blocked": "takes only matmul problems",
            "tune matmul --m 4 --n 4 --k 4 --kernel blockd": "is unknown",
            "tune custom --sizes count=4": "kernel is missing",
            "tune custom --sizes count=4 --kernel other": "is not loaded",
            "tune custom --sizes cont=4 --kernel returning": "takes the sizes count",
            "tune custom --sizes count=0 --kernel returning": "count must be at least 1",
            "tune custom --sizes count --kernel returning": "expected sizes such as",
            f'measure {blocked(16)} --tiling {{"knobs":{{"block":16}}}}': "order is missing",
            f"{LOAD} lookup {blocked(16)}": "need --db",
        }.items():
            self.assertIn(message, self.cli(words, code=2).stderr, words)

    def test_a_file_that_does_not_load_stops_the_daemon_with_its_cause(self):
        declare = "import tiletune\n@tiletune.tunable('matmul', knobs={})\ndef {}(a, b, out, x): 0"
        for source, message in {
            "def broken(:": "SyntaxError",
            "import absent": "No module named 'absent' (k.py:1)",
            "x = 1": "declares no tunable kernel",
            "import os; os.abort()": "Aborted",
            declare.format("{'x': [0.5]}", "f"): "the knob x has the value 0.5",
            declare.format("{'y': [1]}", "f"): "no parameter for its knob y",
            declare.format("{'x': [1]}", "cpu_matmul"): "a built-in kernel's name",
        }.items():
            (self.folder / "k.py").write_text(source)
            self.assertIn(message, self.cli("--db t.db --load k.py devices", code=2).stderr)
        self.assertIn("neither a file", self.cli("--db t.db --load no.py devices", code=2).stderr)

    @unittest.skipIf(IS_EMULATED, "cc builds for the host")
    def test_the_c_example_is_right_on_ragged_and_transposed_problems(self):
        self.start("--load=tiletune.examples.c_matmul")
        tiling = {"tile_rows": 5, "tile_vectors": 3, "unroll": 4, "block_rows": 2}
        tiling |= {"block_columns": 1, "block_k": 32, "pack": False, "threads": 1}
        for flags in ("", "--trans-a", "--trans-b --ldc 200"):
            problem = f"matmul --m 23 --n 131 --k 70 {flags} --kernel c_matmul"
            self.answer(f"measure {problem} --tiling", json.dumps({"knobs": tiling}))
            self.assertEqual(self.failures(problem, "unroll"), {})

    def test_a_client_starts_a_private_daemon_that_loads_kernels(self):
        self.python(
            f"""
import tiletune
with tiletune.Client(db="t.db", load={str(KERNELS / "plain.py")!r}, kernel="returning") as client:
    assert client.tune(tiletune.Custom({{"count": 5}})).tiling == {{"off_by": 0}}
"""
        )
        with Client(db=self.folder / "t.db", kernel="returning") as client:
            self.assertEqual(client.lookup(Custom({"count": 5})).source, "measured")
        with Client(db=self.folder / "t.db") as client:
            self.assertEqual(client.lookup(Matmul(4, 4, 4)).source, "default")


class ServingTest(DaemonTest):
    def setUp(self):
        super().setUp()
        self.cli(f"--db t.db {LOAD} tune {blocked(64)}")

    def calls(self, code):
        return [json.loads(line) for line in self.python(CALL + code).stdout.splitlines()]

    def test_a_daemon_without_the_code_serves_a_plain_call(self):
        self.start()
        # The winner of 64 rows suits 128 too, but not 96. Given knobs override.
        self.assertEqual(
            self.calls("call(64); call(128); call(96); call(48); call(64, block=16); call(96)"),
            [BEST, BEST, FIRST, {**FIRST, "block": 16}, {**FIRST, "block": 16}, FIRST],
        )
        self.assertEqual(self.answer(f"lookup {blocked(64)}")["tiling"], {"knobs": BEST})
        self.cli(f"lookup {blocked(96)} --require-measured", code=3)
        self.assertIn("--load", self.cli(f"tune {blocked(96)}", code=2).stderr)

        misses = self.cli("misses").stdout
        self.stop()
        self.cli(f"--db t.db {LOAD} sweep -", stdin=misses)
        self.assertEqual(len(self.lines("--db t.db list")), 4)

    def test_a_bundle_serves_a_plain_call_and_moves_between_daemons_unchanged(self):
        (self.folder / "w.csv").write_text('Kernel;sizes\nreturning;"count=5"\n')
        self.cli(f"--db t.db {LOAD} warmup w.csv")
        self.cli("--db t.db export bundle.jsonl")
        self.environment |= {"TILETUNE_BUNDLE": "bundle.jsonl", "TILETUNE_SERVER": ""}
        self.assertEqual(self.calls("call(64); call(128); call(96)"), [BEST, BEST, FIRST])

        self.cli("--db other.db import bundle.jsonl")
        bundle = (self.folder / "bundle.jsonl").read_text()
        self.assertEqual(self.cli("--db other.db export").stdout, bundle)
        self.assertIn("block=64, fast=true, order=nm", self.cli("--db t.db report").stdout)
        (self.folder / "edited.jsonl").write_text(bundle.replace('"block":64', '"block":128'))
        refusal = self.cli(f"--db third.db {LOAD} import edited.jsonl", code=2).stderr
        self.assertIn("does not allow these knobs", refusal)
        self.environment["TILETUNE_BUNDLE"] = "edited.jsonl"
        self.assertEqual(self.calls("call(64)"), [FIRST])
        (self.folder / "edited.jsonl").write_text("# a title\n" + bundle.replace('"py-', '"py-old'))
        self.assertIn("there are answers for blocked py-old", self.python(CALL + "call(64)").stderr)

    def test_a_dead_or_stalled_daemon_and_a_bad_bundle_leave_the_default(self):
        self.assertEqual(self.calls("call(64)"), [FIRST])
        self.start()
        self.daemon.send_signal(signal.SIGSTOP)
        self.addCleanup(self.daemon.send_signal, signal.SIGCONT)
        (self.folder / "bad.jsonl").write_text("[1]\n")
        self.environment["TILETUNE_BUNDLE"] = "bad.jsonl"
        done = self.python(CALL + "call(64); call(128); call(256)")
        self.assertEqual(done.stdout, (json.dumps(FIRST) + "\n") * 3)
        self.assertEqual(done.stderr.count("DEADLINE_EXCEEDED"), 1, "only the first call waits")
        self.assertIn("1 of the records were rejected", done.stderr)

    def test_a_bundle_that_is_cut_or_of_a_later_format_is_not_used(self):
        whole = self.cli("--db t.db export").stdout
        self.environment |= {"TILETUNE_BUNDLE": "b.jsonl", "TILETUNE_SERVER": ""}
        for text, cause in {
            whole.replace('"bundle_lines":1', '"bundle_lines":2'): "has 1 of the 2 lines",
            whole + whole[:99]: "truncated",
            whole.replace('"bundle_version":2', '"bundle_version":3'): "needs a later release",
            whole.replace('"cpu/', '"cpu/other-'): "there are answers for blocked",
            "": "holds no records",
        }.items():
            (self.folder / "b.jsonl").write_text(text)
            done = self.python(CALL + "call(64); call(128)")
            self.assertEqual(done.stdout, (json.dumps(FIRST) + "\n") * 2)
            self.assertEqual(done.stderr.count(cause), 1, done.stderr)

    def test_the_version_follows_only_what_the_kernel_depends_on(self):
        def version_after(old, new):
            for name in ("plain.py", "clock.py"):
                (self.folder / name).write_text((KERNELS / name).read_text().replace(old, new))
            answer = self.answer(f"--db t.db --load plain.py lookup {blocked(64)}")
            return answer["source"]

        self.assertEqual(version_after("no such luck", "other text"), "SOURCE_MEASURED")
        for old, new in (("3200", "3201"), ("64, 128]", "64]"), ("* 1000)", "* 1001)")):
            self.assertEqual(version_after(old, new), "SOURCE_DEFAULT", old)

    def test_the_version_follows_helpers_however_they_are_imported(self):
        declare = "import tiletune\n{}\n@tiletune.tunable('softmax', knobs={{'x': [1]}})\n"
        for top, body in (
            ("from h import *", "helper()"),
            ("import h", "h.helper()"),
            ("", "from h import helper; helper()"),
        ):
            (self.folder / "k.py").write_text(declare.format(top) + f"def f(a, out, x): {body}")
            versions = set()
            for value in (1, 22):
                (self.folder / "h.py").write_text(f"VALUE = {value}\ndef helper(): return VALUE")
                answer = self.answer("--db t.db --load k.py lookup softmax --shape 4 --kernel f")
                versions.add(answer["kernel_version"])
            self.assertEqual(len(versions), 2, top + body)


class WheelTest(DaemonTest):
    @unittest.skipIf(IS_EMULATED, "ldd reads only the host's programs")
    def test_the_programs_need_no_library_from_outside_but_the_c_library(self):
        package = Path(sys.modules["tiletune"].__file__).parent
        for program in (package / "bin").iterdir():
            for line in self.run_program("ldd", program).stdout.splitlines():
                if str(package) not in line:
                    self.assertRegex(line, r"vdso|ld-linux|lib(c|m|dl|rt|pthread|resolv)\.so")
