"""Small models, and a contest whose outcome the test chooses."""

import os
import sys
from unittest import mock

import torch
import transformers
from support import KERNELS, DaemonTest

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


class TorchTest(DaemonTest):
    def setUp(self):
        super().setUp()
        self.ours_is_faster = True
        environment = {k: v for k, v in self.environment.items() if k != "TILETUNE_SERVER"}

        def times(_, ways, cold=True):
            return [0.5 if i == 1 and self.ours_is_faster else 1 + i for i in range(len(ways))]

        for patch in (
            mock.patch.dict(os.environ, environment),
            mock.patch.object(Contest, "times", times),
        ):
            patch.start()
            self.addCleanup(patch.stop)
        self.addCleanup(torch.set_grad_enabled, True)
        torch.set_grad_enabled(False)
