"""The Triton examples and the drop-in. They need PyTorch and Triton, but no device."""

import json
import os
import sys
import unittest
from pathlib import Path

from support import DaemonTest

EXAMPLES = ("triton_matmul", "triton_softmax", "triton_grouped_matmul")
PRELUDE = "import json, torch, triton, tiletune, autotuned as k\n"
APPLY = """
def apply(count, dtype=torch.float32):
    x = torch.arange(count, dtype=dtype)
    out = 2 * x  # A config that skips an element would find it right already.
    k.apply[lambda meta: (triton.cdiv(count, meta["WIDTH"]),)](x, out, count, k.doubled, mode="a")
    assert torch.equal(out, 2 * x)
    print(k.apply.best_config.kwargs["BLOCK"])
"""


class InterpreterTest(DaemonTest):
    def setUp(self):
        super().setUp()
        self.environment["TRITON_INTERPRET"] = "1"

    def test_the_examples_are_right_under_every_kind_of_knob(self):
        self.start(*(f"--load=tiletune.examples.{name}" for name in EXAMPLES))
        matmul = "matmul --m 35 --n 40 --k 150 --kernel triton_matmul"
        grouped = "custom --sizes tokens=40,hidden=70,inner=50,experts=3"
        for problem, changes in (
            (f"{matmul} --dtype f16 --trans-b --bias", {"split_k": 4, "block_m": 16}),
            (f"{matmul} --trans-a --ldc 50", {"group_m": 1, "block_m": 16, "block_n": 16}),
            ("softmax --shape 3,700 --kernel triton_softmax", {"block": 256}),
            ("softmax --shape 5,70 --dtype f16 --kernel triton_softmax", {"lines": 4}),
            (f"{grouped} --kernel triton_grouped_matmul", {"block_m": 16, "block_n": 32}),
        ):
            tiling = {"knobs": self.answer(f"lookup {problem}")["tiling"]["knobs"] | changes}
            self.answer(f"measure {problem} --tiling", json.dumps(tiling))
            self.assertEqual(self.failures(problem, "num_warps"), {})

    def test_the_interpreters_times_are_never_a_devices(self):
        self.start("--load=tiletune.examples.triton_softmax")
        problem = "softmax --shape 2,9 --kernel triton_softmax"
        self.assertEqual(self.answer(f"tune {problem}")["target"], "triton-interpreter")
        for target in ("cpu", "cuda/nvidia-h100-80gb-hbm3"):
            refusal = self.cli(f"tune {problem} --target {target}", code=2).stderr
            self.assertIn("runs on interpreter", refusal)

    def test_the_drop_in_tunes_on_request_rejects_wrong_configs_and_then_only_looks_up(self):
        tune = "apply(200)\nwith tiletune.triton.tuning('t.db'):\n apply(200); apply(100)"
        self.assertEqual(self.python(PRELUDE + APPLY + tune).stdout.split(), ["16", "128", "32"])
        self.start()
        problem = "custom --sizes count=200 --traits float32,float32,mode=a --kernel apply"
        failures = self.failures(f"{problem} --target triton-interpreter", "FAULT")
        self.assertRegex(failures[1], r"WRONG_RESULT: out\[5\] is 10.1")
        self.assertRegex(failures[2], r"WRONG_RESULT: out\[199\] is nan")
        # 300 borrows from 200. So would 110, but its pruning leaves only the winner of 100.
        serve = "apply(200); apply(100); apply(300); apply(110); apply(200, torch.float16)"
        served = self.python(PRELUDE + APPLY + serve).stdout.split()
        self.assertEqual(served, ["128", "32", "128", "32", "16"])

    def test_tuning_leaves_the_callers_arguments_alone_and_honours_the_hooks(self):
        self.python(
            PRELUDE
            + """
x, total = torch.ones(50), torch.full((1,), 7.0)
out = torch.zeros(100, dtype=torch.int32)
grid = lambda meta: (triton.cdiv(meta["count"], meta["BLOCK"]),)
with tiletune.triton.tuning("t.db") as session:
    k.drain[grid](x, total, 50)
    k.hooked[grid](out, count=100)
assert (total.item(), x.sum().item(), out[-1].item()) == (50, 0, 99)
drained, hooked = (answer.raw for answer in session.answers)
assert drained["tiling"]["knobs"]["BLOCK"] == 32 and not drained["search"]["candidates_failed"]
assert hooked["tiling"]["knobs"]["BLOCK"] == 64 and hooked["search"]["candidates_tried"] == 2
assert hooked["time_us"] == 500
"""
        )
        *trials, last = (self.folder / "hooks").read_text().split()
        self.assertEqual((trials, last), (["pre", "post"] * (len(trials) // 2), "reset"))

    def test_accumulators_and_integer_outputs_are_checked_too(self):
        self.python(
            PRELUDE
            + """
configs = [k.costing(300 if half % 3 else 900, HALF=half) for half in (0, 1, 2, 3, 6)]
tuner = tiletune.triton.autotune(configs, [])(k.summarise)
x = torch.arange(16.0)
with tiletune.triton.tuning("t.db") as session:
    tuner[(1,)](x, x.view(torch.int32), torch.zeros(1), (x > 0).to(torch.int8))
assert session.answers[0].raw["search"]["candidates_failed"] == 2
"""
        )

    def test_a_script_may_tune_a_kernel_of_its_own(self):
        self.python(
            """
import torch, triton, triton.language as tl, tiletune

@tiletune.triton.autotune([triton.Config({"BLOCK": b}) for b in (4, 8)], [])
@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1.0, tl.arange(0, BLOCK) < 4)

with tiletune.triton.tuning("t.db") as session:
    fill[(1,)](torch.zeros(8))
assert session.answers[0].raw["search"]["candidates_tried"] == 2
"""
        )

    def test_a_factorys_kernels_have_versions_of_their_own(self):
        self.python(
            """
import torch, triton, triton.language as tl, tiletune

def make(factor):
    @tiletune.triton.autotune([triton.Config({"BLOCK": b}) for b in (4, 8)], [])
    @triton.jit
    def fill(out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), factor * tl.arange(0, BLOCK), tl.arange(0, BLOCK) < 4)
    return fill

out = torch.zeros(4)
with tiletune.triton.tuning("t.db", budget=2) as session:
    for factor in (2, 3):
        make(tl.constexpr(factor))[(1,)](out)
        assert out[1] == factor
assert len({answer.raw["kernel_version"] for answer in session.answers}) == 2
"""
        )

    @unittest.skipUnless(os.environ.get("TILETUNE_TEST_ALL"), "it takes minutes")
    def test_the_gpu_check_runs_to_its_end(self):
        self.environment["PYTHON"] = sys.executable
        script = Path(__file__).resolve().parents[2] / "deploy" / "gpu-check.sh"
        self.assertIn("All checks passed", self.run_program(script, "--rehearse").stdout)


class CompilerTest(DaemonTest):
    def test_the_examples_and_the_drop_in_compile_for_sm_90_without_data(self):
        self.python(
            """
import importlib, sm90, torch, autotuned
from tiletune.model import Custom, Matmul, Softmax
from tiletune.worker.serve import make_case, only_compiling

sizes = {"tokens": 256, "hidden": 4096, "inner": 1024, "experts": 8}
for name, problem, changes in (
    ("triton_matmul", Matmul(16, 4096, 14336, "bf16", trans_b=True, bias=True), {"split_k": 4}),
    ("triton_softmax", Softmax((8, 128256)), {}),
    ("triton_softmax", Softmax((4096, 100), dtype="f16"), {"lines": 8}),
    ("triton_grouped_matmul", Custom(sizes), {}),
):
    kernel = getattr(importlib.import_module(f"tiletune.examples.{name}"), name)
    assert kernel.compiles
    case = make_case(kernel, problem, "meta", 0)
    with only_compiling():
        case.launch(case.arguments, kernel.default(problem) | changes)
assert len(autotuned.copy.warmup(torch.float32, torch.float32, 100, grid=(1,))) == 3
"""
        )
        compiled = {file.stem for file in self.folder.glob("triton/*/*.cubin")}
        kernels = (
            "multiply add_slices whole_lines measure_blocks finish_blocks multiply_groups copy"
        )
        self.assertEqual(compiled, set(kernels.split()))
        self.assertIn("sm_90", next(self.folder.glob("triton/*/multiply.ptx")).read_text())

    def test_torch_compile_is_given_only_the_stored_config(self):
        self.python(
            PRELUDE
            + """
import sm90
from tiletune.model import problem_json
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

def copy(x):
    out = torch.empty_like(x)
    k.copy[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, count=len(x))
    return out

def blocks_in_graph(x, dynamic=False):
    found = []
    def backend(graph, inputs):
        for node in graph.graph.nodes:
            if "kernel_idx" in node.kwargs:
                kernel = kernel_side_table.get_kernel(node.kwargs["kernel_idx"])
                found.extend(config.kwargs["BLOCK"] for config in kernel.configs)
        return lambda *inputs: inputs[-1:]
    torch._dynamo.reset()
    torch.compile(copy, backend=backend, fullgraph=True, dynamic=dynamic)(x)
    return found

kernel, x = k.copy.kernel, torch.ones(1000)
record = {
    "problem": problem_json(kernel.problem_of({"x": x, "out": x, "count": 1000})),
    "target": "cuda/h100", "kernel": "copy", "kernel_version": kernel.version,
    "tiling": {"knobs": kernel.listed[1]}, "source": "SOURCE_MEASURED", "time_us": 1,
}
open("bundle.jsonl", "w").write(json.dumps(record))
tiletune.serve_from(bundle="bundle.jsonl", server="", target="cuda/h100")
assert blocks_in_graph(x) == [256]
assert blocks_in_graph(torch.ones(77)) == blocks_in_graph(x, dynamic=True) == [16]
"""
        )
