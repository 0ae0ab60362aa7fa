"""Makes Triton compile for an H100 on a host that has none."""

import torch.utils._triton
import triton
from triton.backends.compiler import GPUTarget


class Driver:
    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_benchmarker(self):
        """Triton 3.2 asks for it whenever a tuner is made."""


triton.runtime.driver.set_active(Driver())
# Dynamo recognises Triton's kernels only where this finds a device.
torch.utils._triton.has_triton = lambda: True
