"""Lets the real Triton-Ascend run without CANN or a chip. Import it before Triton.

Its compiler runs up to the code generator, which is in no package and here leaves an empty object.
Nothing is launched: `launched` has the arguments instead.
"""

import importlib.machinery
import importlib.util
import os
import sys
import types
from pathlib import Path

CHIP = "Ascend910B3"
GENERATOR = """#!/bin/sh
test "$1" != --version || exec echo "hivmc 0.2.0 (abcdef0 2026-01-01)"
until test "$1" = -o; do shift; done
touch "${2%.o}.o" "${2%.o}_reloc.o"
"""

folder = Path(os.environ["TEST_FOLDER"])
if not (folder / "hivmc").exists():
    (folder / "hivmc").write_text(GENERATOR)
    (folder / "hivmc").chmod(0o755)
compiler = Path(importlib.util.find_spec("ascendnpuir").origin).with_name("bin")
os.environ["PATH"] = f"{folder}:{compiler}:{os.environ['PATH']}"

import torch  # noqa: E402
import triton  # noqa: E402
from triton.backends.ascend.driver import NPUUtils  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

launched, benchmarks = [], []


class Utils:
    def get_device_properties(self, device):
        return {"max_shared_mem": 1, "num_aicore": 8, "num_vectorcore": 16}

    def load_binary(self, *args):
        return 1, 1, 0, 0


class Driver:
    utils = Utils()

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("npu", CHIP, 0)

    def get_benchmarker(self):
        return lambda trial, quantiles: benchmarks.append(trial()) or [1.0] * 3

    def launcher_cls(self, source, metadata):
        return lambda *args: launched.append(args)


NPUUtils.__init__ = lambda self: None
NPUUtils.get_arch = lambda self: CHIP
triton.runtime.driver.set_active(Driver())
spec = importlib.machinery.ModuleSpec("torch_npu", None)
sys.modules["torch_npu"] = importlib.util.module_from_spec(spec)
torch.npu = types.SimpleNamespace(
    device_count=lambda: 1, current_device=lambda: 0, get_device_name=lambda index: CHIP
)

# This release's interpreter does not know the options that its own configs have.
if os.environ.get("TRITON_INTERPRET"):
    interpreter = importlib.import_module("triton.runtime.interpreter")
    interpreter.RESERVED_KWS += [*triton.Config({}).all_kwargs(), "multibuffer"]
