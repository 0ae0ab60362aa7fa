"""`tiletune run` on programs and libraries that were not edited, under Triton's interpreter."""

import signal
import subprocess
import sys

from run_support import RunTest
from support import KERNELS, SCRIPTS

PRELUDE = "import os, torch, triton, unedited as u\n"


class TuningTest(RunTest):
    prelude = PRELUDE

    def test_what_is_tuned_is_served_and_the_rest_goes_to_the_librarys_tuner(self):
        both = (
            "print(u.double(torch.rand(200)), u.double(torch.rand(96), u.own), len(u.benchmarks))"
        )
        first = self.under("--db t.db run --tune --out b.jsonl --summary summary", both)
        self.assertEqual((first.stdout, self.summary()), ("16 16 5\n", {"unedited.scale": (0, 2)}))
        self.assertIn("unedited.scale", self.cli("--db t.db list").stdout)
        more = """
print(u.double(torch.rand(70)), len(u.benchmarks))
u.stock.configs = u.stock.configs[::2]
print(u.double(torch.rand(200)), len(u.benchmarks))"""
        served = self.under("run --bundle b.jsonl --require-tuned", both + more, code=3)
        self.assertEqual(served.stdout, "64 64 0\n16 3\n16 5\n")
        self.start()
        frozen = "print(u.double(torch.rand(200)), u.double(torch.rand(70)), len(u.benchmarks))"
        done = self.under(f"run --server {self.address} --frozen --summary summary", frozen)
        self.assertEqual((done.stdout, self.summary()), ("64 16 0\n", {"unedited.scale": (1, 1)}))

    def test_widening_finds_what_no_list_has_and_serves_it_only_at_its_own_sizes(self):
        self.under("--db t.db run --tune --widen --out b.jsonl", "u.double(torch.rand(256))")
        serve = "print(u.double(torch.rand(256)), u.double(torch.rand(2, 128)), len(u.benchmarks))"
        self.assertEqual(self.under("run --db t.db --require-tuned", serve).stdout, "128 64 0\n")

    def test_a_size_that_covers_a_length_never_shrinks_and_a_served_key_stays_warm(self):
        program = """
x, total = torch.arange(80.0), torch.ones(1)
u.accumulate[(1,)](x[:64], torch.tensor([9]), total)
"""
        self.under("--db t.db run --tune --widen --budget 20s", program)
        records = self.lines("--db t.db list")
        (exact,) = (record for record in records if record["kernel_version"].endswith("-exact"))
        failed = {(knobs["BLOCK"], reason) for knobs, reason in self.failed_trials(exact)}
        self.assertEqual(
            failed, {(32, "BLOCK may have to cover a length that is given in a tensor")}
        )
        unaligned = (
            "u.accumulate[(1,)](x[1:65], torch.tensor([2]), total); print(total, u.benchmarks)"
        )
        self.assertEqual(
            self.under("run --db t.db", program + unaligned).stdout, "tensor([39.]) []\n"
        )

    def test_knobs_tune_a_plain_kernel_but_not_the_constant_of_its_grid(self):
        program = """
from triton.runtime.interpreter import GridExecutor
launch = GridExecutor.__call__
GridExecutor.__call__ = lambda self, *a, **k: print(k.get("BLOCK", a[-1])) or launch(self, *a, **k)
cache = torch.rand(2, 2**21)
u.sum_rows(cache[:, 8:520]); u.negated(torch.rand(100))
"""
        self.assertEqual(self.under("run --record calls", program).stdout, "8\n32\n")
        record = self.folder / "calls"
        self.assertLess(sum(file.stat().st_size for file in record.iterdir()), 50_000)
        self.assertEqual(record.stat().st_mode & 0o77, 0)
        self.assertIn("BLOCK_N = [2, 4, 8, 16]", (record / "suggested-knobs.toml").read_text())
        (self.folder / "k.toml").write_text(
            '["unedited.row_sums"]\nBLOCK_N = [512]\n["unedited.negate"]\nBLOCK = [16, 128]\n'
        )
        records = {r["kernel"]: r for r in self.lines("--db t.db sweep calls --knobs k.toml")}
        reasons = [reason for _, reason in self.failed_trials(records["unedited.negate"])]
        self.assertEqual(reasons, ["BLOCK also sizes the caller's grid, so it cannot vary"] * 2)
        block = records["unedited.row_sums"]["tiling"]["knobs"]["BLOCK_N"]
        served = self.under("run --db t.db --summary summary", program + "u.sum_rows(cache[:, :9])")
        self.assertEqual(served.stdout, f"{block}\n32\n8\n")
        self.assertEqual(self.summary(), {"unedited.negate": (1, 0), "unedited.row_sums": (1, 1)})

    def test_a_config_that_writes_beside_its_tensor_is_rejected_and_a_bad_call_costs_only_itself(
        self,
    ):
        program = """
import triton.language as tl

def make(value):
    @triton.autotune([triton.Config({"BLOCK": b}) for b in (4, 8, 16)], [], do_bench=u.bench)
    @triton.jit
    def fill(out, extra, BLOCK: tl.constexpr, VALUE: tl.constexpr = value):
        tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)
    return fill

value, room = 1, torch.zeros(16)
grid = lambda meta: (triton.cdiv(8, meta["BLOCK"]),)
make(value)[grid](room[:8], None)
make(value)[grid](room[:8], torch.tensor([room.data_ptr() | 2**40]))
"""
        done = self.under("--db t.db run --tune", program, code=1)
        self.assertIn("a tensor holds addresses", done.stderr)
        (record,) = self.lines("--db t.db list")
        ((knobs, reason),) = self.failed_trials(record)
        self.assertEqual((record["kernel"], knobs["BLOCK"]), ("program.fill", 16))
        self.assertIn("the memory after out", reason)


class MishapTest(RunTest):
    prelude = PRELUDE

    def test_no_mishap_changes_the_programs_result(self):
        program = "print(u.double(torch.rand(3000)), flush=True)\n"
        full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))\n"
        done = self.under("run --record calls", full + program)
        self.assertEqual(done.stdout, "16\n")
        self.assertIn("File too large", done.stderr)
        killed = "if not os.fork(): u.double(torch.rand(40)); os.kill(os.getpid(), 9)\nos.wait()\n"
        self.assertEqual(self.under("run --record calls", killed + program).stdout, "16\n")
        small, large = sorted(self.folder.glob("calls/*.call"), key=lambda f: f.stat().st_size)
        data = bytearray(large.read_bytes())
        data[-99] ^= 1
        large.write_bytes(data)
        self.assertIn("checksum", self.cli("--db t.db sweep calls --out b.jsonl", code=1).stderr)
        bundle = self.folder / "b.jsonl"
        self.assertEqual(len(self.lines("--db t.db list")), 1, small)
        bundle.write_text(bundle.read_text().replace('"py-', '"py-0'))
        done = self.under("run --bundle b.jsonl", "print(u.double(torch.rand(40)))")
        self.assertEqual(done.stdout, "16\n")
        self.assertIn("there are answers for unedited.scale py-0", done.stderr)

    def test_a_server_that_is_stopped_is_still_tuned(self):
        code = f"{PRELUDE}import time; u.double(torch.rand(40)); print(flush=True); time.sleep(99)"
        command = [
            SCRIPTS / "tiletune",
            "--db=t.db",
            "run",
            "--tune",
            "--",
            sys.executable,
            "-c",
            code,
        ]
        environment = {**self.environment, "PYTHONPATH": str(KERNELS)}
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            cwd=self.folder,
        ) as run:
            run.stdout.readline()
            run.terminate()
        self.assertEqual(run.returncode, -signal.SIGTERM)
        self.assertEqual(len(self.lines("--db t.db list")), 1)

    def test_streams_the_status_and_a_sitecustomize_pass_through(self):
        (self.folder / "sitecustomize.py").write_text("print('own')")
        self.environment["PYTHONPATH"] = str(self.folder)
        code = "import sys; print(input(), 'tiletune' in sys.modules); sys.exit(7)"
        done = self.cli("run --", sys.executable, "-c", code, stdin="hello\n", code=7)
        self.assertEqual((done.stdout.split()[-3:], done.stderr), (["own", "hello", "False"], ""))


class ShapesTest(RunTest):
    def test_a_programs_own_kernel_for_an_operator_still_runs(self):
        program = """
import torch
library = torch.library.Library("aten", "IMPL")
library.impl("linear", lambda x, weight, bias=None: torch.full((2, 4), 7.0), "CPU")
print(torch.nn.functional.linear(torch.ones(2, 3), torch.ones(4, 3))[0, 0].item())
"""
        self.assertEqual(self.under("run --record calls", program).stdout, "7.0\n")
        self.assertIn("matmul,2,4,3,", self.cli("shapes calls").stdout)

    def test_a_transformers_script_gives_the_shapes_that_record_does(self):
        program = """
import torch, tiletune.torch
from torch_support import gpt2, llama, tokens
library = torch.library.Library("serving", "FRAGMENT")
library.define("gemm(Tensor x, Tensor weight) -> Tensor")
library.impl("gemm", torch.nn.functional.linear, "CPU")
models = gpt2(), llama(), llama(attn_implementation="eager")

def work():
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            [model(tokens(5)) for model in models]
            torch.ops.serving.gemm(torch.ones(2, 3, 8), torch.ones(17, 8))

tiletune.torch.record(work).save("own.csv")
"""
        self.environment["PYTHONPATH"] = str(KERNELS.parent)
        self.under(
            "run --record calls", program.replace("tiletune.torch.record(work).save(", "work(); (")
        )
        self.python(program)
        ours, theirs = (
            sorted(row.split(",")[:14] for row in self.cli(f"shapes {name}").stdout.splitlines())
            for name in ("calls", "own.csv")
        )
        self.assertEqual(ours, theirs)
        self.assertTrue(["matmul", "6", "17", "8"] in [row[:4] for row in ours], ours)
