"""A real reranker, for `parityfuzz check`."""

import torch
import transformers

NAME = "cross-encoder/ms-marco-MiniLM-L6-v2"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME)

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.model(input_ids, attention_mask, token_type_ids).logits


def inputs():
    answers = ["Berlin has 3.5 million inhabitants, and is the capital.", "Tea grows on hills."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    questions = ["How many people live in Berlin?"] * len(answers)
    return tokenizer(questions, answers, padding=True, return_tensors="pt")
