"""torch.compile up to Inductor: Dynamo, AOTAutograd, the decompositions and the partitioner."""

from collections.abc import Callable
from typing import Any

import torch

from parityfuzz.cases.graph import Graph
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.targets.compiling.compiler import Compiled, Tensors
from parityfuzz.targets.conditions import with_conditions
from parityfuzz.targets.graph_runs import SLOW_COMPILER
from parityfuzz.targets.inductor.dynamo import (
    FEATURES,
    PYTHON_NUMBERS,
    RIGHT_EAGERLY,
    DynamoCompiler,
    as_users_compile,
    through_dynamo,
)


def decomposed(
    model: torch.nn.Module, inputs: Tensors, threads: int, dynamic_shapes: Any = None
) -> Compiled:
    return through_dynamo(
        model, inputs, "aot_eager_decomp_partition", False, threads, dynamic_shapes
    )


def decomposed_as_users_do(
    model: torch.nn.Module, inputs: Tensors, threads: int, dynamic_shapes: Any = None
) -> Compiled:
    return as_users_compile(model, "aot_eager_decomp_partition", False, threads, dynamic_shapes)


class AotEager(DynamoCompiler):
    traits = Traits(
        Precision(error_of_one=("celu", "elu", "selu")),  # torch defines them by exp(x) - 1
        weights=PYTHON_NUMBERS | SLOW_COMPILER,
        pack=4,
        stretch=16,
        candidates=4,
        controls=RIGHT_EAGERLY,
        instrument=("torch._decomp", "torch._refs", "torch._functorch"),
        features=FEATURES,
        feature_share=dict.fromkeys(FEATURES, 0.13),
    )
    traits = with_conditions(traits, threads=0.05, layout=0.1)
    offered_shortcuts = ()
    projects = ("", "torch (Dynamo and AOTAutograd)")

    def recipe(self, case: Graph) -> Callable[..., Compiled]:
        return decomposed if case.outputs else decomposed_as_users_do  # a module has no graph
