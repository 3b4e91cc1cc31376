"""The judge and the triage of architectures, on what a wrong target would report."""

import gguf
import pytest
import torch

from parityfuzz.cases.architecture import (
    ArchitectureCase,
    Arithmetic,
    Decoded,
    Setting,
    StoredTensor,
)
from parityfuzz.cases.array import Array
from parityfuzz.cases.base import BadInputError, replace
from parityfuzz.cases.verdict import Traits
from parityfuzz.emit.architecture_model import decode, effective, model_of, weight_sum, without
from parityfuzz.families.architecture import FAMILY, situation
from parityfuzz.families.base import NOTHING_KNOWN
from parityfuzz.oracles.architecture import judge
from parityfuzz.oracles.architecture.weights import why_not_rounded
from parityfuzz.store.titles import architecture_title
from parityfuzz.store.witness import Witness
from parityfuzz.strategies.architecture.fields import choices_of, sizes_of
from parityfuzz.triage import architecture as triage

WINDOW, GELU = Setting("sliding_window", 4), Setting("hidden_act", "gelu")
EPSILON = Setting("rms_norm_eps", 0.01)
MODELS = ("arcee", "llama", "mistral", "qwen2", "qwen3")


def case_of(*settings, model_type="mistral"):
    return ArchitectureCase(model_type, sizes_of(model_type, 1), settings, prompt=7, steps=2)


def observed(case, ignoring=(), change=lambda model: None, **fields):
    model = model_of(without(case, *ignoring))
    total = weight_sum(model)
    change(model)
    return Decoded(Array.of(decode(model, case.calls())), total, **fields)


def symptoms(case, seen):
    return [failure.symptom for failure in judge(case, seen).failures]


def quantized(tensor, type_name):
    kind = gguf.GGMLQuantizationType[type_name.upper()]
    return torch.from_numpy(gguf.dequantize(gguf.quantize(tensor.numpy(), kind), kind))


def test_the_field_that_a_target_ignores_is_named():
    case = case_of(GELU, WINDOW)
    assert judge(case, observed(case)).passed
    assert symptoms(case, observed(case, ["sliding_window"])) == ["ignores sliding_window"]


def test_an_ignored_activation_is_named_though_the_one_in_its_place_rounds():
    def table(model):
        for layer in model.model.layers:
            layer.mlp.act_fn.register_forward_hook(lambda *given: given[-1].half().float())

    case = replace(
        case_of(Setting("hidden_act", "relu")),
        sizes=sizes_of("mistral", 1) | {"hidden_act": "gelu"},
    )
    seen = observed(case, ["hidden_act"], table, arithmetic=Arithmetic(gelu="f16"))
    assert symptoms(case, seen) == ["ignores hidden_act"]


def test_only_a_warning_that_names_the_field_excuses_it():
    case = case_of(WINDOW)
    seen = observed(case, ["sliding_window"], warnings=("Unknown RoPE type: default",))
    assert symptoms(case, seen)
    assert judge(case, replace(seen, warnings=("no sliding window here",))).unsupported


def test_a_field_that_transformers_ignores_or_rejects_makes_no_case():
    assert effective(case_of(Setting("attention_dropout", 0.5), GELU)) == case_of(GELU)
    assert effective(case_of(Setting("num_key_value_heads", 3))) is None
    no_window = Setting("layer_types", ["full_attention", "sliding_attention"])
    assert effective(case_of(no_window, model_type="qwen2_moe")) is None


def test_values_come_from_the_config_class():
    choices = choices_of("qwen2", 1)
    assert choices["use_sliding_window"] == [(Setting("use_sliding_window", True),)]
    assert "yarn" in [choice[0].value for choice in choices["rope_parameters.rope_type"]]


def test_rounding_passes_only_where_the_target_declares_it():
    def round_activations(model):
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, given: given[0].half().float())

    case = case_of()
    seen = observed(case, change=round_activations)
    assert symptoms(case, seen) == ["gives wrong logits"]
    assert judge(case, replace(seen, arithmetic=Arithmetic(activations="f16"))).passed


def test_a_lossy_file_is_held_to_the_model_with_its_weights():
    """Four bits move the logits far more than the fault does, and the rows are in another order."""
    case, tensors = case_of(Setting("rms_norm_eps", 1e-4)), {}

    def round_weights(model):
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                exact, weight.data = weight.data, quantized(weight.data, "q4_0")
                tensors[name] = StoredTensor(
                    "q4_0", *(Array.of(x.flip(0)) for x in (exact, weight))
                )

    assert judge(case, observed(case, change=round_weights, tensors=tensors)).passed
    assert symptoms(case, observed(case, ["rms_norm_eps"], round_weights, tensors=tensors))


@pytest.mark.parametrize("type_name", ["f16", "bf16", "q8_0", "q4_0", "q5_1"])
def test_a_weight_may_be_rounded_and_nothing_else(type_name):
    exact = torch.randn(64, 256, generator=torch.Generator().manual_seed(0))
    exact[-1] *= 1e-9  # as a token that was never trained has
    assert why_not_rounded(exact, quantized(exact, type_name), type_name) == ""
    for wrong in (exact * 1.05, exact.roll(1, 0), exact.index_fill(0, torch.tensor([5]), 0)):
        assert why_not_rounded(exact, quantized(wrong, type_name), type_name)


def test_a_router_that_must_choose_among_masked_experts_is_not_judged():
    settings = Setting("n_routed_experts", 4), Setting("num_experts_per_tok", 3)
    case = case_of(*settings, model_type="deepseek_v3")  # a group has only two
    assert "other experts" in judge(case, observed(case, ["num_experts_per_tok"])).inconclusive


def test_a_tie_that_is_lost_fails_though_the_logits_agree():
    before = {"embed": ("1", "embed"), "head": ("1", "embed")}
    seen = observed(case := case_of(), states=(before, before | {"head": ("1", "head")}))
    assert symptoms(case, seen) == ["comes back with other ties"]


def investigated(case, ignored):
    """On a target in which each model ignores the fields that `ignored` gives it."""

    def run(one):
        return judge(one, observed(one, ignored.get(one.model_type, ())))

    def still_fails(one):
        return next(iter(run(one).failures), None)

    case = FAMILY.reduce(case, still_fails(case), still_fails)
    study = triage.ArchitectureCauses(FAMILY).study(case, still_fails(case), run, NOTHING_KNOWN)
    facts = {"trigger": tuple(study.trigger), "facts": tuple(study.facts)}
    return Witness(failure=still_fails(case), ops=FAMILY.ops(case), stored_case={}, **facts)


@pytest.fixture
def few_models(monkeypatch):
    monkeypatch.setattr(triage, "language_models", lambda: MODELS)


@pytest.mark.usefixtures("few_models")
def test_a_bug_of_one_model_is_reduced_to_its_field():
    witness = investigated(case_of(EPSILON, WINDOW), {"mistral": ["sliding_window"]})
    assert architecture_title(witness) == "Mistral ignores sliding_window"


@pytest.mark.usefixtures("few_models")
def test_a_bug_of_most_models_is_one_cause_that_excuses_no_model_which_was_right():
    witness = investigated(case_of(GELU), {x: ["hidden_act"] for x in MODELS if x != "qwen3"})
    assert architecture_title(witness) == "Mistral ignores hidden_act, as do most models"
    holds = [witness.holds_in([situation(case_of(GELU, model_type=x))]) for x in ("llama", "qwen3")]
    assert holds == [True, False]


def test_a_stored_case_cannot_name_code_to_download():
    with pytest.raises(BadInputError, match="has no field 'attn_implementation'"):
        FAMILY.validate(case_of(Setting("attn_implementation", "someone/kernel")))


def test_a_reproducer_fails_only_while_the_logits_are_wrong():
    case = case_of(Setting("rms_norm_eps", 0.01, {"sliding_window": 4}))
    [failure] = judge(case, observed(case, ["rms_norm_eps"])).failures
    wrong = "def run(model, calls):\n    return decode(model, calls){}\n"
    right, shifted = (
        FAMILY.repro(case, failure, Traits(), wrong.format(x)) for x in ("", " + 0.01")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        exec(right["repro.py"], {})
        with pytest.raises(AssertionError, match="the largest error"):
            exec(shifted["repro.py"], {})
