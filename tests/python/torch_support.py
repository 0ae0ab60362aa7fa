"""Small models, and contests that are really timed, but in which one side is slowed down."""

import os
import sys
import time
from unittest import mock

import torch
import transformers
from support import KERNELS, DaemonTest

from tiletune import runtime
from tiletune.torch.contest import Contest

sys.path.insert(0, str(KERNELS))
SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 101}


def llama(**more):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        **SIZES, intermediate_size=70, tie_word_embeddings=True, **more
    )
    return transformers.LlamaForCausalLM(config).eval()


def gpt2():
    torch.manual_seed(0)
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0)
    ).eval()


def tokens(count):
    return torch.arange(count)[None] * 7 % SIZES["vocab_size"]


class SlowTorch(torch.overrides.TorchFunctionMode):
    def __init__(self, delays):
        super().__init__()
        self.delays = delays

    def __torch_function__(self, func, _, args=(), kwargs=None):
        if delay := self.delays.get(func.__name__):
            time.sleep(delay)
        return func(*args, **(kwargs or {}))


def slowed_contests(delays):
    """Adds seconds to the functions of these names, and to "launch", while a contest is timed."""
    times, launch = Contest.times, runtime.Kernel.launch

    def slow_launch(*args):
        if delay := delays.get("launch"):
            time.sleep(delay)
        launch(*args)

    def slow_times(*args, **kwargs):
        with SlowTorch(delays), mock.patch.object(runtime.Kernel, "launch", slow_launch):
            return times(*args, **kwargs)

    return mock.patch.object(Contest, "times", slow_times)


SLOW_TORCH = dict.fromkeys(("linear", "addmm", "matmul", "linear_dynamic", "softmax"), 0.004)


class TorchTest(DaemonTest):
    def setUp(self):
        super().setUp()
        self.delays = dict(SLOW_TORCH)
        environment = {k: v for k, v in self.environment.items() if k != "TILETUNE_SERVER"}
        for patch in (mock.patch.dict(os.environ, environment), slowed_contests(self.delays)):
            patch.start()
            self.addCleanup(patch.stop)
        self.addCleanup(torch.set_grad_enabled, True)
        torch.set_grad_enabled(False)
