"""Matmuls whose knobs are wrong at sizes that a seed decides."""

import random

from clock import spend

import tiletune

WAYS = list(range(6))
# The knob of each launch.
launches = []


def is_right(seed, way, m):
    return way == 0 or random.Random(f"{seed} {way} {m}").random() < 0.6


def declare(seed, has_rule):
    @tiletune.tunable(
        "matmul",
        knobs={"way": WAYS},
        valid=(lambda problem, knobs: is_right(seed, knobs["way"], problem.m))
        if has_rule
        else None,
        name=f"seeded_{seed}",
    )
    def product(a, b, out, *, trans_b=False, way):
        launches.append(way)
        spend(900 - 100 * way)
        out[...] = a @ (b.T if trans_b else b) + (not is_right(seed, way, len(a)))

    return product


KERNELS = [declare(seed, has_rule=seed % 2 == 1) for seed in range(4)]
