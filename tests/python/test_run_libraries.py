"""Libraries from PyPI under `tiletune run`. TILETUNE_TEST_ALL=1 runs many more of their kernels."""

import os
import sys

import torch
from run_support import RunTest
from support import KERNELS

WORKS = ["norm", "cumsum"]
LEAST = {"fla": 3}
if os.environ.get("TILETUNE_TEST_ALL"):
    WORKS += ["activations", "layer_norms", "reductions", "triangles", "experts"]
    LEAST = {"fla": 20, "liger_kernel": 5}


class LibrariesTest(RunTest):
    def test_two_ranks_are_recorded_tuned_and_served_with_the_same_results(self):
        def run(words, folder):
            self.cli(words, "--", sys.executable, KERNELS / "libraries.py", folder, *WORKS)
            return [torch.load(self.folder / folder / f"rank{rank}.pt") for rank in range(2)]

        recorded = run("run --record calls", "first")
        self.cli("--db t.db sweep calls --budget 2s")
        self.cli("--db t.db export b.jsonl")
        served = run("run --bundle b.jsonl --require-tuned --summary summary", "second")
        torch.testing.assert_close(served, recorded, rtol=1e-3, atol=1e-3)
        kernels = self.summary()
        for library, least in LEAST.items():
            self.assertGreaterEqual(sum(name.startswith(library) for name in kernels), least)
        self.assertEqual(kernels["fla.modules.norm.l2norm.l2norm_fwd_kernel"], (2, 0))
