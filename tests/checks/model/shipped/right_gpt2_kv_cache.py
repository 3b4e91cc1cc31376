"""One decode step of a tiny GPT-2, called the way transformers users call it: a DynamicCache in,
a ModelOutput out.
"""

import torch
from transformers import DynamicCache, GPT2Config, GPT2LMHeadModel

TARGET = "onnxruntime"
CFG = GPT2Config(
    n_layer=2, n_head=2, n_embd=32, vocab_size=128, n_positions=64, bos_token_id=0, eos_token_id=0
)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lm = GPT2LMHeadModel(CFG)

    def forward(self, input_ids, attention_mask, past_key_values):
        return self.lm(
            input_ids=input_ids,
            attention_mask=attention_mask,
            past_key_values=past_key_values,
            use_cache=True,
        )


def inputs():
    cache = DynamicCache()
    for i in range(CFG.n_layer):
        cache.update(torch.randn(1, 2, 5, 16), torch.randn(1, 2, 5, 16), i)
    return {
        "input_ids": torch.randint(0, 128, (1, 3)),
        "attention_mask": torch.ones(1, 8, dtype=torch.long),
        "past_key_values": cache,
    }
