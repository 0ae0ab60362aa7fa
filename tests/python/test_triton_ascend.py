"""The real classes, compiler and interpreter of Triton-Ascend, on a host with no NPU."""

from run_support import RunTest
from support import KERNELS

KERNEL = """
import ascend_stack, json, torch, triton, triton.language as tl
from ascend_stack import benchmarks, launched

def double(x, out, n, BLOCK: tl.constexpr, PART: tl.constexpr):
    for first in range(0, BLOCK, PART):
        at = tl.program_id(0) * BLOCK + first + tl.arange(0, PART)
        tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)

def chosen(kernel, n=4096):
    x = torch.rand(n)
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, x.clone(), n)
    return getattr(kernel, "best_config", None) or kernel.fn.best_config

def configs(*sizes):
    return [triton.Config({"BLOCK": size, "PART": size}) for size in sizes]
"""
# Stands for a chip's sweep: it calls the last of each call's configs the winner.
LAST_CONFIGS = """
import json, pathlib
with open("b.jsonl", "w") as bundle:
    for path in pathlib.Path("calls").glob("*.call"):
        with path.open("rb") as file:
            header, choices = json.loads(file.readline()), json.loads(file.readline())
        knobs = choices["points"][-1]
        answer = {"tiling": {"knobs": knobs}, "source": "SOURCE_MEASURED", "time_us": 1}
        print(json.dumps({**header["listed"], **answer}), file=bundle)
        print(knobs["BLOCK"], knobs["PART"])
"""


class CompilerTest(RunTest):
    def setUp(self):
        super().setUp()
        del self.environment["TRITON_INTERPRET"]

    def test_the_drop_in_skips_what_overflows_and_takes_hints_and_a_dictionary_key(self):
        program = """
from tiletune.triton import autotune
from tiletune.worker.channel import describe
decorate = autotune(configs(2**17, 1024), {"x": "n"}, hints={}, auto_profile_dir=None)
kernel = decorate(triton.jit(double))
assert chosen(kernel).kwargs["BLOCK"] == 1024
assert kernel.kernel.problem_of({"n": 8}).sizes == {"n": 8}
derived = autotune([], ["n"], hints={"enable_ascend_autotune": True})(triton.jit(double))
assert chosen(derived).kwargs.keys() == {"BLOCK", "PART"}
assert (len(launched), benchmarks) == (2, [])
try:
    chosen(autotune(configs(2**17), ["n"])(triton.jit(double)))
except Exception as error:
    print(describe(error))
"""
        self.assertRegex(self.python(KERNEL + program).stdout, r"overflow, requires \d+ bits while")

    def test_run_serves_its_own_tuner_derived_configs_and_a_libentry(self):
        program = """
from triton.runtime.libentry import libentry
hints = {"enable_ascend_autotune": True}
stock = libentry()(triton.autotune(configs(512, 1024), ["n"])(triton.jit(double)))
derived = triton.autotune([], ["n"], hints=hints)(triton.jit(double))
for kernel, n in ((stock, 4096), (derived, 8192)):
    chosen(kernel, n)
    print(*map(chosen(kernel, n).kwargs.get, ("BLOCK", "PART")))
assert (len(launched), benchmarks) == (4, [])
"""
        self.under("run --record calls --frozen", KERNEL + program)
        winners = sorted(self.python(LAST_CONFIGS).stdout.splitlines())
        served = self.under("run --bundle b.jsonl --require-tuned", KERNEL + program).stdout
        self.assertEqual(sorted(line for line in served.splitlines() if line[0].isdigit()), winners)

    def test_the_examples_compile_and_are_sized_by_the_chip(self):
        self.python(
            """
import ascend_stack, importlib, tiletune.triton
from tiletune.model import Custom, Matmul, Softmax
from tiletune.worker.serve import make_case, only_compiling

assert tiletune.triton.limits().matrix_programs == 20
tutorials_tile = {"block_m": 128, "block_n": 256, "block_k": 256}
sizes = {"tokens": 256, "hidden": 4096, "inner": 1024, "experts": 8}
for name, problem, changes in (
    ("triton_matmul", Matmul(512, 4096, 4096, "bf16"), tutorials_tile),
    ("triton_softmax", Softmax((8, 128256)), {"block": 8192}),
    ("triton_grouped_matmul", Custom(sizes), {}),
):
    kernel = getattr(importlib.import_module(f"tiletune.examples.{name}"), name)
    case = make_case(kernel, problem, "meta", 0)
    assert kernel.allows(problem, kernel.default(problem) | changes)
    with only_compiling():
        case.launch(case.arguments, kernel.default(problem))
assert not ascend_stack.launched
"""
        )


class LibraryTest(RunTest):
    prelude = "import serving_on_ascend as s, torch\n"

    def test_kernels_of_vllm_ascend_are_checked_by_the_interpreter_and_pass_the_compiler(self):
        first = "open('k.toml', 'w').write(s.KNOBS); torch.save(s.work(), 'first.pt')"
        self.under("run --record calls", first)
        # The workers need the stand-ins too.
        (self.folder / "sitecustomize.py").write_text(
            "import sys\nif 'interpreter' in sys.orig_argv: import serving_on_ascend"
        )
        self.environment["PYTHONPATH"] = f"{self.folder}:{KERNELS}"
        records = self.lines("--db t.db sweep calls --knobs k.toml --budget 8s")
        self.assertEqual([record["target"] for record in records], ["triton-interpreter"] * 10)
        self.assertEqual({record["search"]["candidates_tried"] for record in records}, {3})
        second = (
            "torch.testing.assert_close(s.work(), torch.load('first.pt'), atol=1e-4, rtol=1e-4)"
        )
        self.under("run --db t.db --require-tuned --summary summary", second)
        self.assertEqual(list(self.summary().values()), [(1, 0)] * 10)

        del self.environment["TRITON_INTERPRET"]
        self.under("run --record compiled", "s.work()")
        compile_all = """
import ascend_stack, pathlib, tomllib
from tiletune.triton.recorded import RecordedKernel
from tiletune.worker.serve import make_case, only_compiling
for path in pathlib.Path("compiled").glob("*.call"):
    kernel = RecordedKernel(path, True, {"knobs": tomllib.loads(s.KNOBS)})
    case = make_case(kernel, None, "meta", 0)
    ((name, values),) = kernel.knobs.items()
    for value in values:
        print("compiled", kernel.name, value, flush=True)
        with only_compiling():
            case.launch(case.arguments, {name: value})
assert not ascend_stack.launched
"""
        self.assertEqual(self.python(self.prelude + compile_all).stdout.count("compiled"), 30)
