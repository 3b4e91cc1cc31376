"""What a release has offered, it offers for ever. Names may be added here, never removed."""

import importlib

import pytest

from parityfuzz.cli import _group

NAMES = {
    "parityfuzz": "align",
    "parityfuzz.lowering": """CorruptWeightsError LoweringError MissingWeightsError Model
        NoCompilerError Program UnsupportedOpError WeightsError emit_cpp load lower save""",
    "parityfuzz.materializer": """install materialize_dynamic_shape_mlmodel
        materialize_symbolic_shape_program save_multifunction""",
    "parityfuzz.pytest_plugin": "share",
    "parityfuzz.strategies": """architectures const_names layouts misaligned_kernels
        misaligned_modules multifunction_calls multifunction_programs op_graphs quantized_blocks
        runner_calls sidecar_accidents storage_layouts storage_offsets tensor_files
        tensor_shapes""",
    "parityfuzz.targets": """Compiler Precision Refusal Target TargetInfo Traits UnavailableError
        UnsupportedError observe_rounds stage to_module""",
}
FLAGS = {
    "bisect": "package releases timeout",
    "check": """target fix timeout memory corpus json precision release path python
        artifact inputs cases min-cosine min-top1 dtype option layers html time""",
    "draw": "seed index corpus",
    "install": "release",
    "mute": "reason link",
    "note": "title link missing-feature",
    "reach": "timeout memory",
    "replay": "target update timeout memory json precision release path python",
    "report": "corpus html junit markdown model target no-run time json",
    "run": """time cases seed ops jobs timeout reduce-time memory max-findings corpus json markdown
        precision release guided scheduler
        op dtype feature from option baseline no-shortcuts path python verbose""",
    "show": "test",
    "targets": "",
    "unmute": "",
}


@pytest.mark.parametrize("name", NAMES)
def test_a_module_offers_exactly_its_promised_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(NAMES[name].split())
    assert all(callable(getattr(module, offered)) for offered in module.__all__)


def test_the_commands_offer_exactly_their_promised_flags():
    offered = {
        name: {flag[2:] for option in command.params for flag in option.opts if flag[:2] == "--"}
        for name, command in _group.commands.items()
    }
    assert offered == {name: set(flags.split()) for name, flags in FLAGS.items()}
