"""`parityfuzz.align` on what the generator does not draw, and on a real model."""

import copy
import hashlib
from pathlib import Path

import pytest
import torch

import parityfuzz


def misaligned(values):
    memory = bytearray(b"\0" + values.numpy().tobytes())
    return torch.frombuffer(memory, dtype=values.dtype, offset=1)


def holding(**buffers):
    module = torch.nn.Module()
    for name, tensor in buffers.items():
        module.register_buffer(name, tensor)
    return module


def test_training_goes_on_with_the_same_optimizer_and_gradient():
    module = torch.nn.Module()
    module.w = torch.nn.Parameter(misaligned(torch.tensor([1.0, 2.0])))
    module.w.grad = torch.ones(2)
    optimizer = torch.optim.SGD(module.parameters(), lr=1)
    moved = parityfuzz.align(module)
    optimizer.step()
    assert (moved.tensors, moved.bytes, module.w.tolist()) == (1, 8, [0.0, 1.0])


@pytest.mark.parametrize("loaded_in_inference_mode", [False, True])
@pytest.mark.parametrize("aligned_in_inference_mode", [False, True])
def test_inference_mode_is_kept(loaded_in_inference_mode, aligned_in_inference_mode):
    with torch.inference_mode(loaded_in_inference_mode):
        module = holding(w=misaligned(torch.ones(2)))
    with torch.inference_mode(aligned_in_inference_mode):
        assert parityfuzz.align(module).tensors == 1
    assert module.w.is_inference() == loaded_in_inference_mode


def test_lazy_conjugation_and_negation_are_kept():
    values = torch.tensor([1 + 2j])
    module = holding(conj=misaligned(values).conj(), neg=misaligned(values).conj().imag)
    assert parityfuzz.align(module).tensors == 2
    assert (module.conj.item(), module.neg.item()) == (1 - 2j, -2.0)


def test_tensors_without_cpu_memory_are_passed_over():
    module = holding(meta=torch.empty(2, device="meta"), sparse=torch.eye(2).to_sparse(), no=None)
    module.lazy = torch.nn.LazyLinear(2)
    module.register_buffer("w", misaligned(torch.ones(3)))
    with torch.device("meta"):
        assert parityfuzz.align(module).bytes == 12
    assert module.w.tolist() == [1.0] * 3


def test_one_object_as_parameter_and_buffer_is_a_tie():
    module = torch.nn.Module()
    module.w = torch.nn.Parameter(misaligned(torch.ones(2)))
    module.register_buffer("again", module.w)
    assert parityfuzz.align(module).tensors == 1


def test_only_aliases_that_would_move_are_refused():
    aligned, shifted = torch.ones(4), misaligned(torch.ones(4))
    assert parityfuzz.align(holding(a=aligned, b=aligned[1:], c=shifted)).tensors == 1
    shifted = misaligned(torch.ones(4))
    with pytest.raises(ValueError, match="'a' and 'b': they are distinct tensors that share"):
        parityfuzz.align(holding(a=shifted, b=shifted[:0]))


def test_what_is_no_module_is_named():
    with pytest.raises(TypeError, match=r"needs a torch\.nn\.Module, got dict"):
        parityfuzz.align({})


@pytest.mark.slow
def test_minilm_scores_as_an_independently_aligned_copy_does():
    transformers = pytest.importorskip("transformers")
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    weights = Path(transformers.utils.cached_file(name, "model.safetensors"))
    digest = hashlib.sha256(weights.read_bytes()).digest()
    assert sum(p.data_ptr() % 4 != 0 for p in model.parameters()) == 105
    reference = copy.deepcopy(model)
    assert all(p.data_ptr() % 4 == 0 for p in reference.parameters())

    moved = parityfuzz.align(model)

    assert (moved.tensors, moved.bytes) == (105, 90_854_404)
    assert all(p.data_ptr() % 4 == 0 for p in model.parameters())
    answers = ["Berlin has 3.5 million inhabitants.", "Tea grows on hills."]
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        ["How many people live in Berlin?"] * 2, answers, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        scores = model(**batch).logits
        assert torch.equal(scores, reference(**batch).logits)
    assert scores[0] > scores[1]
    assert hashlib.sha256(weights.read_bytes()).digest() == digest
