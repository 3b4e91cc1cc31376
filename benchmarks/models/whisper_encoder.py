"""The encoder of a real speech model, on thirty seconds of a rising tone in noise."""

import torch
import transformers

NAME = "openai/whisper-tiny"
RATE = 16_000


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained(NAME).encoder

    def forward(self, features):
        return self.encoder(features)


def inputs():
    seconds = torch.arange(30 * RATE) / RATE
    sound = (seconds * (600 + 90 * seconds)).sin() / 4 + torch.randn(len(seconds)) / 50
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(NAME)
    return extractor(sound.numpy(), sampling_rate=RATE, return_tensors="pt").input_features
