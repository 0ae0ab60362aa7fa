"""Kernels that start, kill and allocate what they should not."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from clock import spend

import tiletune

FOLDER = Path(os.environ["TEST_FOLDER"])


@tiletune.tunable("matmul", knobs={"how": ["plain", "killed", "greedy", "forks", "helper", "best"]})
def starter(a, b, out, *, how):
    spend(500 if how == "best" else 900)
    if how == "killed":
        os.kill(os.getpid(), 9)
    if how == "greedy":
        np.ones(2**33, "u1")
    if how == "forks" and (child := os.fork()) >= 0:
        os.waitpid(child, 0) if child else sys.exit()
    if how == "helper":
        with subprocess.Popen(["sleep", "600"]) as helper:
            helper.terminate()
    out[...] = a @ b


@tiletune.tunable("matmul", knobs={"x": [1, 2]})
def leaves_a_child(a, b, out, *, x):
    (FOLDER / "draft").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    (FOLDER / "draft").rename(FOLDER / "child")
    time.sleep(600)


@tiletune.tunable(
    sizes=["count"],
    inputs=lambda count: [np.zeros(count, "u1")],
    reference=np.sum,
    sizes_of=len,
    knobs={"x": [1]},
)
def total(values, *, x):
    return values.sum()
