"""What torch's OpInfo samples call: the ops that we do not draw, and the calls that we borrow.

    python -m benchmarks.opinfo missing
    python -m benchmarks.opinfo harvest

It needs the package expecttest. Loading the samples replaces Hypothesis's default settings, so no
other module may import this one.
"""

import argparse
import json
import random
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from parityfuzz.cases.array import dtype_name
from parityfuzz.cases.base import BadInputError
from parityfuzz.ops import aten
from parityfuzz.strategies.graph import ALL_OPS
from parityfuzz.strategies.graph.ops.uncommon.sampled import SAMPLE_FILE

# Each needs a record. Any elements in the range of its samples must do, in any layout, and
# torch.export must take it.
BORROWED = """
alias_copy atleast_1d atleast_2d atleast_3d block_diag broadcast_tensors cartesian_prod column_stack
diag diagflat diagonal_copy dsplit dstack expand_copy fft_fftshift fft_ifftshift fill fliplr flipud
hsplit hstack linalg_diagonal mH matrix_H msort permute_copy ravel split_with_sizes_copy
squeeze_copy t_copy transpose_copy tril_indices triu_indices unbind_copy unfold_copy unsqueeze_copy
view_copy vsplit vstack

addbmm addr bilinear cumulative_trapezoid dist gradient index_reduce inner
linalg_cross linalg_householder_product linalg_matrix_norm linalg_multi_dot linalg_norm
linalg_vander linalg_vecdot matrix_exp nanmean nanmedian pairwise_distance pdist renorm subtract
sum_to_size tensordot trace trapezoid true_divide vdot

_safe_softmax adaptive_avg_pool3d adaptive_max_pool3d conv_transpose3d max_pool1d_with_indices
max_pool3d_with_indices native_group_norm native_layer_norm upsample_trilinear3d

cosine_embedding_loss hinge_embedding_loss margin_ranking_loss multi_margin_loss
multilabel_margin_loss poisson_nll_loss soft_margin_loss triplet_margin_loss
""".split()  # noqa: SIM905
SAMPLES_PER_OP = 10
MOST_ELEMENTS, MOST_KEPT_ELEMENTS = 1024, 64
POSITIVE = [0.05, 9]
PLACEMENT = ("device", "layout", "pin_memory")


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        try:
            names = aten.parameter_names(func.__name__)
        except BadInputError:  # it is random, or otherwise impure
            return result
        self.calls.append((func, dict(zip(names, args, strict=False)) | (kwargs or {}), result))
        return result


def sampled_calls(wanted: Collection[str] = ()) -> Iterator[tuple]:
    """Each call of a pure op, undecomposed, with its arguments and its result.

    With `wanted`, it leaves an OpInfo at the first sample that calls none of those.
    """
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        preferred = (torch.float32, torch.int64, torch.complex64, torch.bool)
        dtypes = [dtype for dtype in preferred if dtype in info.supported_dtypes("cpu")]
        for sample in info.sample_inputs("cpu", dtypes[0]) if dtypes else ():
            try:
                with torch.inference_mode(), Recorder() as recorder:
                    info(sample.input, *sample.args, **sample.kwargs)
            except aten.REJECTIONS:  # it needs a GPU, or a backward pass
                continue
            yield from recorder.calls
            if wanted and not any(func._opname in wanted for func, _, _ in recorder.calls):
                break


def tensors_in(tree) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def is_fixed(tensor: torch.Tensor) -> bool:
    """Whether its very elements matter, as those of indices and of labels that are 1 or -1 do."""
    return not tensor.is_floating_point() or bool((tensor.abs() == 1).all())


def is_usable(arguments: dict, result) -> bool:
    operands, results = tensors_in(arguments), tensors_in(result)
    return (
        all(0 < x.numel() <= MOST_ELEMENTS and x.isfinite().all() for x in operands + results)
        and all(x.numel() <= MOST_KEPT_ELEMENTS for x in operands if is_fixed(x))
        and all(x.dtype in (torch.float32, torch.int64, torch.int32) for x in operands)
        and not any(isinstance(x, torch.dtype | complex) for x in tree_leaves(arguments))
    )


def domain_of(calls: list[tuple], name: str) -> list[float]:
    """Of one argument. Where all its samples have one sign, so have the drawn elements."""
    tensors = [x.flatten() for _, given, _ in calls for x in tensors_in(given.get(name))]
    elements = torch.cat([x for x in tensors if not is_fixed(x)] or [torch.zeros(1)])
    if elements.min() >= 0:
        return POSITIVE
    return [-9, 9] if elements.max() > 0 else [-9, -0.05]


def as_data(argument, domain: list[float]):
    if isinstance(argument, list | tuple):
        return [as_data(item, domain) for item in argument]
    if not isinstance(argument, torch.Tensor):
        return argument
    if is_fixed(argument):
        elements = {"dtype": dtype_name(argument.dtype), "values": argument.flatten().tolist()}
        return {"shape": list(argument.shape), **elements}
    is_positive = argument.numel() > 4 and argument.min() > 0  # as some attribute may demand
    return {"shape": list(argument.shape), "within": POSITIVE if is_positive else domain}


def lines_of(calls: list[tuple]) -> list[str]:
    """A few calls of one op, as unlike in their attributes as can be."""
    domains = {name: domain_of(calls, name) for name in {n for _, given, _ in calls for n in given}}
    by_attributes = defaultdict(dict)
    for func, given, result in random.Random(0).sample(calls, len(calls)):
        arguments = {n: as_data(a, domains[n]) for n, a in given.items() if n not in PLACEMENT}
        rank = max(tensor.ndim for tensor in tensors_in((given, result)))
        attributes = str([(name, a) for name, a in arguments.items() if "shape" not in str(a)])
        by_attributes[attributes][json.dumps([func._overloadname, rank, arguments])] = None
    turns = [(turn, line) for alike in by_attributes.values() for turn, line in enumerate(alike)]
    return sorted(line for _, line in sorted(turns, key=lambda pair: pair[0])[:SAMPLES_PER_OP])


def harvest() -> None:
    calls = defaultdict(list)
    for func, arguments, result in sampled_calls(BORROWED):
        if func._opname in BORROWED and is_usable(arguments, result):
            calls[func._opname].append((func, arguments, result))
    if lacking := sorted(set(BORROWED) - calls.keys()):
        raise SystemExit(f"no usable sample calls {', '.join(lacking)}")
    blocks = (
        f'"{name}": [\n' + ",\n".join(lines_of(calls[name])) + "\n]" for name in sorted(calls)
    )
    SAMPLE_FILE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def missing() -> None:
    reached = {func._opname for func, _, _ in sampled_calls()}
    lacking = sorted(reached - set(ALL_OPS))
    print(
        f"We draw {len(ALL_OPS)} ops. The samples call {len(reached)}, and we lack {len(lacking)}:"
    )
    print(textwrap.fill(" ".join(lacking), 100))


def main() -> None:
    commands = {"missing": missing, "harvest": harvest}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    command = commands[parser.parse_args().command]
    warnings.simplefilter("ignore")
    command()


if __name__ == "__main__":
    main()
