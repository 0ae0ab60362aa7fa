"""`run.py [KERNELS KEYS]` times what `tiletune run` adds, under Triton's interpreter.

Tuning's overhead is its wall time less the time within launches. Serving is timed on launches that
do nothing, so that only the tuners count.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNELS, KEYS = map(int, sys.argv[1:] or (300, 2000))
TILETUNE = Path(sys.executable).with_name("tiletune")

MODULE = """
import triton, triton.language as tl

CONFIGS = [triton.Config({{"BLOCK": b}}) for b in (16, 32, 64, 128)]

@triton.autotune(CONFIGS, ["n"], do_bench=lambda *_, **__: [1])
@triton.jit
def scale(x, out, n, s0, s1, s2, s3, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, {number} + tl.load(x + at, at < n), at < n)
"""
# The calls go from module to module.
PROGRAM = f"""
import importlib, statistics, sys, time, timeit, torch, triton
from triton.runtime import Autotuner, interpreter
if sys.argv[1] == "idle":
    interpreter.GridExecutor = lambda *_: lambda *_, **__: None
x, out, times = torch.rand({KEYS}), torch.empty({KEYS}), []
kernels = [importlib.import_module(f"m{{i}}").scale for i in range({KERNELS})]
[kernel.fn.rewrite() for kernel in kernels]
for key in range({KEYS}):
    kernel, n = kernels[key % {KERNELS}], 1 + key // {KERNELS}
    start = time.perf_counter()
    kernel[(1,)](x[:n], out[:n], n, 1, 2, 3, 4)
    times.append(1000 * (time.perf_counter() - start))
if sys.argv[1] == "idle":
    first, later = map(statistics.median, (times[:{KERNELS}], times[{KERNELS}:]))
    print(f"a kernel's first key {{first:.2f}} ms, a later one {{later:.2f}} ms")
    hooked = Autotuner.run, interpreter.InterpretedFunction.run
    def warm(runs):
        Autotuner.run, interpreter.InterpretedFunction.run = runs
        return timeit.timeit(lambda: kernel[(1,)](x, out, n, 1, 2, 3, 4), number=2000) * 500
    rounds = [(warm(hooked), warm([run.__wrapped__ for run in hooked])) for _ in range(31)]
    ours, theirs = map(statistics.median, zip(*rounds))
    print(f"a warm launch {{ours:.2f}} us, and {{theirs:.2f}} us under triton.autotune")
"""
# Adds up a worker's time within launches.
STOPWATCH = """
import os, sys, time
if "interpreter" in sys.orig_argv:
    from triton.runtime.interpreter import InterpretedFunction as kind
    log, own = open(f"launches{os.getpid()}", "w", buffering=1), kind.run
    def run(*args, **kwargs):
        start = time.perf_counter()
        own(*args, **kwargs)
        print(time.perf_counter() - start, file=log)
    kind.run = run
"""


def seconds_of(*command, **variables):
    start = time.perf_counter()
    environment = {**os.environ, "TRITON_INTERPRET": "1", **variables}
    subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for number in range(KERNELS):
        Path(f"m{number}.py").write_text(MODULE.format(number=number))
    Path("program.py").write_text(PROGRAM)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(STOPWATCH)
    program = "--", sys.executable, "program.py"

    print(f"recording {seconds_of(TILETUNE, 'run', '--record=calls', *program, 'real'):.1f} s")
    sweep = "--db=t.db", "sweep", "calls", "--budget=0.2s", "--out=b.jsonl"
    wall = seconds_of("sh", "-c", '"$@" >/dev/null', "sh", TILETUNE, *sweep, PYTHONPATH="site")
    launches = sum(float(t) for log in Path().glob("launches*") for t in log.read_text().split())
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(
        f"tuning {KEYS} keys of {KERNELS} kernels {wall:.0f} s, the largest process {peak:.0f} MiB"
    )
    print(f"overhead {(wall - launches) / KEYS:.3f} s a key", flush=True)
    seconds_of(TILETUNE, "run", "--bundle=b.jsonl", "--require-tuned", *program, "idle")

    starts = """
import os, statistics, subprocess, sys, time
plain = {k: v for k, v in os.environ.items() if k not in ("TILETUNE_RUN", "PYTHONPATH")}
def start(environment):
    begin = time.perf_counter()
    subprocess.run([sys.executable, "-c", ""], env=environment)
    return time.perf_counter() - begin
added = statistics.median(start(None) - start(plain) for _ in range(41))
print(f"a process starts {1000 * added:.1f} ms later")
"""
    seconds_of(TILETUNE, "run", "--bundle=b.jsonl", "--", sys.executable, "-c", starts)
