"""Small models, and contests that are really timed, but in which one side is slowed down."""

import contextlib
import os
import sys
import time
from unittest import mock

import torch
import transformers
from support import KERNELS, DaemonTest

import tiletune.torch
from tiletune import runtime
from tiletune.torch.frozen import FrozenParameter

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


def slowed(delays):
    """Adds seconds to each call of PyTorch's operators, or of tiletune's "launch"."""

    def patch(owner, name, known_as=None):
        function = getattr(owner, name)

        def slow(*args, **kwargs):
            if delay := delays.get(known_as or name):
                time.sleep(delay)
            return function(*args, **kwargs)

        patches.enter_context(mock.patch.object(owner, name, slow))

    patches = contextlib.ExitStack()
    patch(torch.nn.functional, "linear")
    patch(torch, "addmm")
    patch(torch.Tensor, "softmax")
    patch(torch.ops.quantized, "linear_dynamic")
    patch(runtime.Kernel, "launch")
    patch(runtime.Kernel, "quantize_and_launch", "launch")
    return patches


SLOW_TORCH = dict.fromkeys(("linear", "addmm", "linear_dynamic", "softmax"), 0.001)


def accelerate(model, run, delays=SLOW_TORCH, **how):
    with slowed(delays):
        return tiletune.torch.accelerate(model, run, **{"budget": 0, **how})


def frozen_in(model):
    return sum(isinstance(parameter, FrozenParameter) for parameter in model.parameters())


class TorchTest(DaemonTest):
    threads = 1

    def setUp(self):
        super().setUp()
        environment = {k: v for k, v in self.environment.items() if k != "TILETUNE_SERVER"}
        self.enter(mock.patch.dict(os.environ, environment))
        self.enter(torch.no_grad())
        # Another test runs beside this one, and two threads would spin while they wait for a core.
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(self.threads or torch.get_num_threads())
