"""The graph transformers of ONNX Runtime, which its log reports, and their rewrite rules."""

import contextlib
import functools
import io
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from typing import Any
from unittest import mock

import onnx
import onnxruntime

from parityfuzz.targets.listings import onnx_lines
from parityfuzz.targets.onnxruntime.exporter_passes import never_exported
from parityfuzz.targets.passes import Optimizer, being_listed, fired

_APPLIED = re.compile(r"GraphTransformer (\S+) modified: (\d)")
_EMPTY = '<ir_version: 10, opset_import: ["" : 20]> m (float x) => (float y) { y = Neg(x) }'
_LAYOUT = "NchwcTransformer"  # it rewrites each convolution beyond recognition
_PROVIDERS = ["CPUExecutionProvider"]

# The log names only the transformer that holds these rules. Each needs all of its ops.
_RULE_HOLDER = "Level1_RuleBasedTransformer"
_RULES = {
    "EliminateIdentity": {"Identity"},
    "EliminateSlice": {"Slice"},
    "UnsqueezeElimination": {"Unsqueeze"},
    "EliminateDropout": {"Dropout"},
    "ExpandElimination": {"Expand"},
    "CastElimination": {"Cast"},
    "PreShapeNodeElimination": {"Cast", "Shape"},
    "NoopElimination": set[str](),
    "DivMulFusion": {"Div", "Mul"},
    "FuseReluClip": {"Relu", "Clip"},
    "GemmSumFusion": {"Gemm", "Sum"},
    "GemmTransposeFusion": {"Transpose"},
    "NotWhereFusion": {"Not", "Where"},
    "ConvAddFusion": {"Conv", "Add"},
    "ConvMulFusion": {"Conv", "Mul"},
    "ConvBNFusion": {"Conv", "BatchNormalization"},
    "Pad_Fusion": {"Pad"},
    "MatMul_BatchNormalization_Fusion": {"MatMul", "BatchNormalization"},
    "LabelEncoderFusion": {"LabelEncoder"},
}
_NEEDED = (
    _RULE_HOLDER,
    "EnsureUniqueDQForNodeUnit",
    "CastFloat16Transformer",
    "RemoveDuplicateCastTransformer",
    "MemcpyTransformer",
)
_FOR_OTHER_PROVIDERS = (
    "BiasDropoutFusion BiasSoftmaxFusion GroupQueryAttentionFusion MatMulActivationFusion "
    "MemcpyTransformer"
)
_LEFT_OUT = dict.fromkeys(_FOR_OTHER_PROVIDERS.split(), "it does nothing on the CPU provider") | {
    "FreeDimensionOverrideTransformer": "it needs a session option that names a dimension",
    "DynamicQuantizeMatMulFusion": never_exported("DynamicQuantizeLinear"),
    "GemmSumFusion": never_exported("Sum"),
    "LabelEncoderFusion": never_exported("LabelEncoder"),
    "MatMulIntegerToFloatFusion": never_exported("MatMulInteger"),
}


def transformers() -> Optimizer:
    """Those that this release applies, by what it logs of a model with one op."""
    model = onnx.parser.parse_model(_EMPTY).SerializeToString()
    _, log = _logged(onnxruntime.InferenceSession, model, _one_thread(), ())
    names = dict.fromkeys(name for name, _ in log if name != _RULE_HOLDER)
    return Optimizer("onnxruntime", [*_RULES, *names], _watching, _LEFT_OUT, _NEEDED)


def _watching(off: Collection[str]) -> contextlib.AbstractContextManager[Any]:
    watched = functools.partial(_session, onnxruntime.InferenceSession, off)
    return mock.patch.object(onnxruntime, "InferenceSession", watched)


def _session(
    create: Callable[..., Any], off: Collection[str], model: bytes | str, options: Any, *_: Any
) -> Any:
    if (listed := being_listed()) and not listed.before:
        # Native code shows only its last graph, so that is taken without the pass, and with it.
        later = {_LAYOUT}.difference(listed.names)
        listed.before = _optimized(create, model, options, {*listed.names, *later})
        listed.after = _optimized(create, model, options, later)
    session, log = _logged(create, model, options, off)
    for name in dict.fromkeys(name for name, modified in log if modified):
        for one in _rules_that_fire(create, model, off) if name == _RULE_HOLDER else [name]:
            fired(one)
    return session


def _optimized(
    create: Callable[..., Any], model: bytes | str, options: Any, off: Collection[str]
) -> list[str]:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        own, options.optimized_model_filepath = options.optimized_model_filepath, file.name
        try:
            _logged(create, model, options, off)
        finally:
            options.optimized_model_filepath = own
        return list(onnx_lines(onnx.load(file.name, load_external_data=False)))


def _rules_that_fire(
    create: Callable[..., Any], model: bytes | str, off: Collection[str]
) -> list[str]:
    """Each is tried with the other rules off, so one that needs another's work is missed."""
    file = model if isinstance(model, str) else io.BytesIO(model)
    ops = {node.op_type for node in onnx.load(file, load_external_data=False).graph.node}
    options, found = _one_thread(), []
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    for rule in (name for name in _RULES if _RULES[name] <= ops and name not in off):
        with contextlib.suppress(Exception):  # only the real session's errors are findings
            _, log = _logged(create, model, options, {*off, *_RULES} - {rule})
            found += [rule] * ((_RULE_HOLDER, True) in log)
    return found


def _one_thread() -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def _logged(
    create: Callable[..., Any], model: bytes | str, options: Any, off: Collection[str]
) -> tuple[Any, list[tuple[str, bool]]]:
    """A session, and whether each transformer changed the model."""
    options.log_severity_level = 1
    with _error_stream() as read:
        session = create(model, options, _PROVIDERS, disabled_optimizers=list(off))
        return session, [(name, flag == "1") for name, flag in _APPLIED.findall(read())]


@contextlib.contextmanager
def _error_stream() -> Iterator[Callable[[], str]]:
    """Descriptor 2 in a file of its own, so that the log is no part of a later crash's output."""
    saved = os.dup(2)
    with tempfile.TemporaryFile(buffering=0) as file:
        os.dup2(file.fileno(), 2)
        try:
            yield lambda: os.pread(2, file.tell(), 0).decode(errors="replace")
        finally:
            os.dup2(saved, 2)
            os.close(saved)
