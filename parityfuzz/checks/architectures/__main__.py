"""Exports the model types below, and writes the index. It takes minutes, and downloads nothing."""

import json
import warnings
from collections.abc import Iterable

from parityfuzz.cases.base import replace
from parityfuzz.cases.graph import Graph
from parityfuzz.checks.architectures.exporting import export_type
from parityfuzz.checks.architectures.indexing import Indexer, Vouch
from parityfuzz.checks.architectures.seeding import frequencies, seed_blocks
from parityfuzz.strategies.graph.architectures import index
from parityfuzz.strategies.graph.architectures.prior import FREQUENCIES

_TEXT = """
    albert bart bert biogpt blenderbot bloom codegen cohere convbert ctrl deberta deberta-v2
    deepseek_v3 distilbert electra ernie falcon flaubert fnet gemma gemma2 gemma3_text glm4 gpt2
    gpt_bigcode gpt_neox gpt_oss gptj granite lfm2 llama longformer longt5 m2m_100 mamba marian
    mbart mistral mixtral mobilebert modernbert mpnet mpt nystromformer olmo2 opt pegasus phi
    phi3 qwen2 qwen3 qwen3_moe roberta roformer rwkv smollm3 squeezebert stablelm starcoder2 t5
    xglm xlm-roberta xlnet
"""
_VISION = """
    bit clip convnext convnextv2 data2vec-vision deit depth_anything dinov2 dinov3_vit focalnet
    glpn hgnet_v2 hiera levit mobilenet_v1 mobilenet_v2 mobilevit mobilevitv2 owlvit poolformer
    pvt pvt_v2 regnet resnet rt_detr sam_vision_model segformer siglip swiftformer swin swin2sr
    swinv2 textnet timesformer videomae vit vitdet vivit yolos blip
"""
_AUDIO = """
    audio-spectrogram-transformer dac data2vec-audio encodec hubert mimi moonshine
    parakeet_encoder sew-d speech_to_text unispeech-sat wav2vec2 wav2vec2-bert
    wav2vec2-conformer wavlm whisper
"""
MODEL_TYPES = (_TEXT + _VISION + _AUDIO).split()


def write(exported: Iterable[tuple[str, Graph, Vouch]]) -> None:
    indexer, graphs = Indexer(), dict[str, Graph]()
    for name, graph, vouch in exported:
        indexer.add(name, graph, vouch)
        graphs[name] = replace(graph, leaves=())
        print(f"{name}: {len(graph.nodes)} calls", flush=True)
    built = indexer.index()
    index.FILE.write_bytes(index.encode(replace(built, seeds=seed_blocks(built, graphs))))
    FREQUENCIES.write_text(json.dumps(frequencies(graphs), indent=1) + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        write((name, *export_type(name)) for name in MODEL_TYPES)
