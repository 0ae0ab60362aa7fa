"""The C example, with a count of its launches that all processes share."""

import functools
import os

import numpy as np

import tiletune
from tiletune.examples.c_matmul import c_matmul


@functools.cache
def counter():
    return np.memmap(os.environ["LAUNCH_COUNTER"], np.int64, "r+", shape=(1,))


@tiletune.tunable(
    "matmul",
    knobs=c_matmul.knobs,
    valid=c_matmul.valid,
    compile=c_matmul.compile,
    launch_only=sorted(c_matmul.launch_only),
)
def counted(a, b, out, *, trans_b, **knobs):
    counter()[0] += 1
    c_matmul.launch(a, b, out, trans_b=trans_b, **knobs)
