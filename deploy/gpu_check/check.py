"""What deploy/gpu-check.sh runs. It prints its figures, and exits 1 if a check fails."""

import functools
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import planted
import torch
import triton
import triton.testing

import tiletune.torch
import tiletune.triton
from tiletune.client.private_daemon import PrivateDaemon
from tiletune.examples import triton_grouped_matmul, triton_matmul, triton_softmax
from tiletune.programs import find_program

FOLDER = Path(sys.argv[1])
REHEARSES = planted.planted.device == "interpreter"
DEVICE = "cpu" if REHEARSES else "cuda"
# The interpreter's bf16 products are wrong.
DTYPE, DTYPE_NAME = (torch.float16, "f16") if REHEARSES else (torch.bfloat16, "bf16")
ROUNDS = 1 if REHEARSES else 5

# Llama-3.1-8B's projections as M, N and K: all four in decode, and two in prefill.
MATMULS = [(16, 6144, 4096), (16, 4096, 4096), (16, 28672, 4096), (16, 4096, 14336)]
MATMULS += [(512, 6144, 4096), (512, 4096, 14336)]
# Its logits, and the attention scores of one token.
SOFTMAXES = [(8, 128256), (32, 2048)]
GROUPED = {"tokens": 256, "hidden": 4096, "inner": 1792, "experts": 8}
MATMUL_BUDGET, OTHER_BUDGET = "16s", "10s"
if REHEARSES:
    MATMULS, SOFTMAXES = [(16, 32, 64)], [(2, 300)]
    GROUPED = {"tokens": 8, "hidden": 32, "inner": 32, "experts": 2}
    MATMUL_BUDGET = OTHER_BUDGET = "3s"

# What an author would list for triton.autotune: the tiles of Triton's matmul tutorial, and some for
# few rows. Each is block M, N and K, stages and warps.
TILES = [(128, 256, 64, 3, 8), (64, 256, 32, 4, 4), (128, 128, 32, 4, 4), (128, 64, 32, 4, 4)]
TILES += [(64, 128, 32, 4, 4), (128, 32, 32, 4, 4), (64, 32, 32, 5, 2), (32, 64, 32, 5, 2)]
TILES += [(128, 128, 64, 4, 4), (16, 32, 256, 4, 4), (16, 64, 128, 5, 4), (16, 128, 128, 4, 4)]

Launch = Callable[[], object]
failures: list[str] = []


def require(holds: object, what: str) -> None:
    print(f"{'ok    ' if holds else 'FAILED'}  {what}")
    if not holds:
        failures.append(what)


def milliseconds(launch: Launch, **_: object) -> float:
    if not REHEARSES:
        return float(triton.testing.do_bench(launch, warmup=5, rep=30, return_mode="median"))
    start = time.perf_counter()
    launch()
    return 1000 * (time.perf_counter() - start)


def race(title: str, answer: Any, launches: dict[str, Launch]) -> None:
    """Prints the launches' times, from interleaved rounds of Triton's own benchmark."""
    rounds = [[milliseconds(launch) for launch in launches.values()] for _ in range(ROUNDS)]
    medians = [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]
    search = answer["search"]
    print(f"\n{title}: {json.dumps(answer['tiling']['knobs'])}")
    print(
        f"  stored {answer['time_us']:.1f} us, default {answer.get('default_time_us', 0):.1f} us,"
    )
    print(f"  {search['candidates_tried']} tried, {search['candidates_failed']} failed")
    for name, median in zip(launches, medians, strict=True):
        print(f"  {name:16} {median:9.1f} us  {median / medians[0]:.2f}x")


def ask(daemon: PrivateDaemon, words: str) -> list[Any]:
    command = [find_program("tiletune"), "--json", f"--server={daemon.address}", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def tune(daemon: PrivateDaemon, words: str) -> Any:
    """Tunes a problem, and has plain calls use the winner."""
    (answer,) = ask(daemon, f"tune {words}")
    ask(daemon, f"export {FOLDER}/bundle.jsonl")
    tiletune.serve_from(bundle=FOLDER / "bundle.jsonl", server="")
    return answer


def check_faults(daemon: PrivateDaemon) -> None:
    problem = "custom --sizes count=4096 --kernel planted"
    answer = tune(daemon, problem)
    trials = ask(daemon, f"trials {problem}")
    failed = {t["tiling"]["knobs"]["fault"]: t for t in trials if t["outcome"] != "OUTCOME_OK"}
    print(f"target {answer['target']}, {answer['kernel_version']}")
    for fault, outcome in (
        (planted.ILLEGAL_ACCESS, "CRASHED"),
        (planted.WRONG_RESULT, "WRONG_RESULT"),
    ):
        trial = failed.get(fault, {})
        require(trial.get("outcome") == f"OUTCOME_{outcome}", f"{outcome}: {trial.get('detail')}")
    require(answer["tiling"]["knobs"]["fault"] == 0 and 0 not in failed, "the sound knobs win")
    if not REHEARSES:
        x = torch.randn(4096, device=DEVICE)
        launch = functools.partial(planted.planted, x, torch.empty_like(x))
        in_graph = 1000 * triton.testing.do_bench_cudagraph(launch)
        times = f"{answer['time_us']:.2f} us, and {in_graph:.2f} us in a CUDA graph"
        require(answer["time_us"] < in_graph + 3, f"a tiny kernel is stored at {times}")


@functools.cache
def triton_tuner() -> Any:
    """The same kernel under triton.autotune, which cannot split K since that needs a workspace."""
    configs = [
        triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_stages=s, num_warps=w)
        for m, n, k, s, w in (TILES[-2:] if REHEARSES else TILES)
    ]
    bench = {"do_bench": milliseconds} if REHEARSES else {}
    return triton.autotune(configs, ["m", "n", "k"], **bench)(triton_matmul.multiply)


def check_matmul(daemon: PrivateDaemon, m: int, n: int, k: int) -> None:
    problem = f"matmul --m {m} --n {n} --k {k} --dtype {DTYPE_NAME} --trans-b"
    answer = tune(daemon, f"{problem} --kernel triton_matmul --budget {MATMUL_BUDGET}")
    a, b, out = (torch.randn(s, dtype=DTYPE, device=DEVICE) for s in ((m, k), (n, k), (m, n)))

    def grid(meta: Any) -> tuple[int]:
        return (triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"]),)

    def under_autotune() -> None:
        sizes = m, n, k, k, 1, 1, k, 0, n, 1
        triton_tuner()[grid](
            a, b, out, None, *sizes, GROUP_M=8, SPLIT_K=1, WHOLE_STEPS=not REHEARSES
        )

    kernel = triton_matmul.triton_matmul
    launches: dict[str, Launch] = {
        "tiletune": lambda: kernel(a, b, out, trans_b=True),
        "triton.autotune": under_autotune,
        "cuBLAS": lambda: torch.mm(a, b.T, out=out),
    }
    race(problem, answer, launches)
    served = kernel.knobs_for(a, b, out, trans_b=True)
    require(served == answer["tiling"]["knobs"], "a plain call uses the winner")


def check_softmax(daemon: PrivateDaemon, lines: int, length: int) -> None:
    problem = f"softmax --shape {lines},{length}"
    answer = tune(daemon, f"{problem} --kernel triton_softmax --budget {OTHER_BUDGET}")
    x, out = (torch.randn(lines, length, device=DEVICE) for _ in range(2))
    ours = functools.partial(triton_softmax.triton_softmax, x, out)
    race(problem, answer, {"tiletune": ours, "torch.softmax": lambda: torch.softmax(x, -1)})


def check_grouped(daemon: PrivateDaemon) -> None:
    problem = "custom --sizes " + ",".join(f"{name}={size}" for name, size in GROUPED.items())
    answer = tune(daemon, f"{problem} --kernel triton_grouped_matmul --budget {MATMUL_BUDGET}")
    x, weights, ends, out = (t.to(DEVICE) for t in triton_grouped_matmul.make_inputs(**GROUPED))
    groups = list(zip(x.tensor_split(ends[:-1].tolist()), weights, strict=True))
    launches: dict[str, Launch] = {
        "tiletune": lambda: triton_grouped_matmul.triton_grouped_matmul(x, weights, ends, out),
        "cuBLAS, in turn": lambda: [rows @ own.T for rows, own in groups],
    }
    race(problem, answer, launches)


def check_drop_in() -> None:
    x = torch.randn(4096 if REHEARSES else 2**24, device=DEVICE)

    def run(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        planted.drop_in[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))
        return out

    with tiletune.triton.tuning(FOLDER / "drop-in.db") as session:
        require(torch.equal(run(x), 2 * x), f"the drop-in runs {planted.drop_in.best_config}")
    require(session.answers[0].raw["search"]["candidates_failed"] == 1, "it rejects a wrong config")
    if not REHEARSES:
        compiled = torch.compile(run, fullgraph=True, dynamic=False)
        require(torch.equal(compiled(x), 2 * x), "it runs under torch.compile")


def check_accelerate() -> None:
    """A narrow, unaligned layer runs on the Triton matmul, on any stream and in a graph."""
    sizes = (40, 24) if REHEARSES else (4100, 72)
    layer = torch.nn.Linear(*sizes, bias=False, device=DEVICE, dtype=DTYPE)
    x = torch.randn(16, sizes[0], device=DEVICE, dtype=DTYPE)
    how: dict[str, Any] = {"kernel": triton_matmul.triton_matmul, "db": FOLDER / "model.db"}

    def is_right(out: torch.Tensor) -> bool:
        expected = x.float() @ weight.T
        return bool((out.float() - expected).norm() < 0.02 * expected.norm())

    def slow_linear(*operands: torch.Tensor) -> torch.Tensor:
        time.sleep(6 * max(report.layers[0].tiletune_us or 0, 1e4) * 1e-6)
        return torch._C._nn.linear(*operands)

    with torch.no_grad():
        weight = layer.weight.float().clone()
        report = tiletune.torch.accelerate(layer, lambda: layer(x), budget=20, **how)
        print(report)
        # The kernel must run here even if PyTorch's operator has won.
        with mock.patch.object(torch.nn.functional, "linear", slow_linear):
            report = tiletune.torch.accelerate(layer, lambda: layer(x), budget=0, **how)
        require(report.layers[0].runs == "triton_matmul" and is_right(layer(x)), "it accelerates")
        if not REHEARSES:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                out = layer(x)
            x.normal_()
            graph.replay()
            require(is_right(out), "an accelerated layer is captured in a graph")


def check_library() -> None:
    """flash-linear-attention under Triton's own tuner, `run --tune` and `--widen`."""
    if importlib.util.find_spec("fla") is None:
        require(False, "flash-linear-attention is missing; run deploy/gpu-check.sh --fetch first")
        return
    program = [sys.executable, str(Path(__file__).with_name("linear_attention.py"))]
    run = [find_program("tiletune"), f"--db={FOLDER}/library.db", "run"]

    def figures(command: list[str], cache: str) -> tuple[float, list[float]]:
        start, variables = time.monotonic(), {"TRITON_CACHE_DIR": f"{FOLDER}/{cache}"}
        done = subprocess.run(
            command, capture_output=True, text=True, env={**os.environ, **variables}, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return time.monotonic() - start, [float(word) for word in done.stdout.split()]

    print("\nflash-linear-attention    to tune   first pass   kernels")
    row = "  {:22} {:7.1f} s {:10.2f} s {:8.1f} us".format
    # The interpreter has no timer for Triton's tuner.
    seconds, (first, kernels) = figures([*run, "--", *program] if REHEARSES else program, "theirs")
    print(row("Triton's tuner", seconds, first, kernels))
    # `--widen` finds the listed configs compiled, so its time is on top of that of `--tune`.
    for flags in (["--tune"], ["--tune", "--widen", f"--budget={OTHER_BUDGET}"]):
        seconds, _ = figures([*run, "--frozen", *flags, "--", *program], "ours")
        _, (first, kernels) = figures([*run, "--require-tuned", "--", *program], "ours")
        print(row(" ".join(["run", *flags[:2]]), seconds, first, kernels))


def attempt(check: Callable[..., None], *arguments: Any) -> None:
    try:
        check(*arguments)
    except Exception as error:
        require(False, f"{check.__name__}: {error!r}")


def main() -> None:
    start = time.monotonic()
    examples = (triton_matmul, triton_softmax, triton_grouped_matmul)
    sources = [planted.__file__, *(example.__name__ for example in examples)]
    daemon = PrivateDaemon(
        [f"--db={FOLDER}/tilings.db", *(f"--load={source}" for source in sources)], {}, FOLDER
    )
    attempt(check_faults, daemon)
    for matmul in MATMULS:
        attempt(check_matmul, daemon, *matmul)
    for softmax in SOFTMAXES:
        attempt(check_softmax, daemon, *softmax)
    attempt(check_grouped, daemon)
    daemon.close()
    print()
    attempt(check_drop_in)
    attempt(check_accelerate)
    attempt(check_library)
    verdict = f"{len(failures)} checks failed" if failures else "All checks passed"
    print(f"\n{verdict}, in {time.monotonic() - start:.0f} s.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
