"""NumPy kernels whose times are made up."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
from clock import spend

import tiletune

FOLDER = Path(os.environ["TEST_FOLDER"])


@tiletune.tunable(
    "matmul",
    knobs={"block": [32, 16, 64, 128], "order": ["mn", "nm"], "fast": [False, True]},
    valid=lambda problem, knobs: problem.m % knobs["block"] == 0,
)
def blocked(a, b, out, *, bias=None, trans_b=False, block, order, fast):
    spend(300 + 3200 / block + 50 * (order == "mn") + 50 * (not fast))
    out[...] = a @ (b.T if trans_b else b) + (0 if bias is None else bias)
    return {"block": block, "order": order, "fast": fast}


@tiletune.tunable("matmul", knobs={"block": [1, 2]}, valid=lambda *_: True, borrow=False)
def never_borrows(a, b, out, *, block):
    out[...] = a @ b


HOW = ["slow", "abort", "hang", "raise", "exit", "cheat", "skip", "overrun", "scribble", "best"]


@tiletune.tunable("matmul", knobs={"how": HOW})
def unruly(a, b, out, *, how):
    spend({"slow": 900, "best": 500}.get(how, 300))
    if how == "abort":
        (FOLDER / "child").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        os.abort()
    if how == "hang":
        time.sleep(1000)
    if how == "raise":
        raise ValueError("no such luck")
    if how == "exit":
        raise SystemExit
    last = out[-1, -1]
    out[...] = a @ b
    if how == "cheat":
        out[3, 5] -= a[3, -1] * b[-1, 5]
    if how == "skip":
        out[-1, -1] = last
    if how == "overrun":
        np.lib.stride_tricks.as_strided(out, (out.size + 1,), (4,))[-1] = 0
    if how == "scribble":
        a *= 2


def softmax(x, out, axis=-1, subtracts=True):
    powers = np.exp(x.astype("f4") - x.max(axis, keepdims=True) * subtracts)
    out[...] = powers / powers.sum(axis, keepdims=True)


@tiletune.tunable("softmax", knobs={"how": ["stable", "naive"]})
def rows(x, out, *, axis=-1, how):
    spend(600 if how == "stable" else 300)
    softmax(x, out, axis, subtracts=how == "stable")


def scale_all(x, scale):
    x *= scale


@tiletune.tunable(
    sizes=("tokens", "hidden"),
    inputs=lambda tokens, hidden: (np.random.randn(tokens, hidden), np.random.randn(hidden)),
    reference=scale_all,
    sizes_of=lambda x, scale: x.shape,
    knobs={"step": [1, 2, 4, 8]},
    valid=lambda problem, knobs: True,
)
def scale_in_place(x, scale, *, step):
    spend(300 + 400 / step)
    x[: len(x) - (step == 8)] *= scale


@tiletune.tunable(
    sizes=["count"],
    inputs=lambda count: {"x": np.arange(count)},
    reference=lambda x: x.cumsum(),
    sizes_of=lambda x: {"count": len(x)},
    knobs={"off_by": [0, 1]},
)
def returning(x, *, off_by):
    spend(600 - 300 * off_by)
    return x.cumsum() + off_by * (x == 3)


def add_all(x, out, work):
    out += x


def adding(outputs):
    @tiletune.tunable(
        sizes=["count"],
        inputs=lambda count: (np.arange(count) % 2, np.zeros(count, int), np.zeros(3)),
        reference=add_all,
        sizes_of=lambda x, out, work: x.shape,
        outputs=outputs,
        scratch=["work"],
        knobs={"idle": [False, True]},
        name=f"adding_{len(outputs)}",
    )
    def add(x, out, work, *, idle):
        spend(600 - 300 * idle)
        work[...] = idle
        out += x * (not idle)


adding(["out"])
adding([])


@tiletune.tunable(
    sizes=["count"],
    inputs=lambda count: (np.arange(count) % 2, np.zeros(count, bool)),
    reference=lambda x, out: x > 0,
    sizes_of=lambda x, out: x.shape,
    knobs={"leaves": ["", "True", "False"]},
)
def mask(x, out, *, leaves):
    spend(300 if leaves else 600)
    for value in (True, False):
        if str(value) != leaves:
            out[(x > 0) == value] = value


BEST = {f"k{i}": 3 + i % 5 for i in range(9)}


@tiletune.tunable(
    "softmax",
    knobs=dict.fromkeys(BEST, range(1, 11)),
    valid=lambda problem, knobs: knobs["k0"] + knobs["k1"] <= 12,
)
def vast(x, out, **knobs):
    spend(310 + 12 * sum(abs(knobs[name] - best) for name, best in BEST.items()))
    softmax(x, out)


def build(problem, *, tile, stride):
    """Compiles slowly into a cache, and logs when it did."""
    if tile == 13:
        raise RuntimeError("13 does not compile")
    if tile == 14:
        time.sleep(1000)
    if not (FOLDER / f"built-{tile}").exists():
        start = time.time()
        time.sleep(0.2)
        (FOLDER / f"built-{tile}").write_text(f"{os.getpid()} {start} {time.time()}")


@tiletune.tunable(
    "softmax",
    knobs={"tile": range(1, 15), "stride": [1, 2, 3]},
    launch_only=["stride"],
    compile=build,
)
def compiled(x, out, *, tile, stride):
    if not (FOLDER / f"built-{tile}").exists():
        raise RuntimeError("launched before it was compiled")
    spend(310 + 20 * abs(tile - 9) + 20 * abs(stride - 2))
    softmax(x, out)


def fragile(problem, knobs):
    if problem.shape[0] == 1:
        os.abort()
    return 1 / (problem.shape[0] - knobs["x"])


@tiletune.tunable("softmax", knobs={"x": [1, 2]}, valid=fragile)
def badly_ruled(x_, out, *, x):
    softmax(x_, out)
