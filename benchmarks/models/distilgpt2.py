"""One decode step of a real language model, with its cache of keys and values."""

import torch
import transformers

NAME = "distilbert/distilgpt2"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(NAME)

    def forward(self, input_ids, attention_mask, cache):
        return self.model(input_ids, cache, attention_mask=attention_mask, use_cache=True)


def inputs():
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    ids = tokenizer("The capital of Germany is a city that", return_tensors="pt").input_ids
    cache = transformers.DynamicCache()
    with torch.no_grad():
        Model().eval()(ids[:, :-1], torch.ones_like(ids[:, :-1]), cache)
    return ids[:, -1:].clone(), torch.ones_like(ids), cache
