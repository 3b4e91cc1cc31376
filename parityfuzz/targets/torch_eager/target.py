"""torch's own CPU kernels, in float32 and in 16 bits, against the same ops in float64."""

import torch

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.targets.base import Target, UnsupportedError
from parityfuzz.targets.conditions import threads_of, with_conditions
from parityfuzz.targets.graph_runs import observe_rounds
from parityfuzz.targets.layouts import why_layout_matters


class TorchEager(Target[Graph]):
    traits = with_conditions(
        Traits(Precision(trusts_eager=False), stretch=128), threads=0.1, layout=0.1
    )
    projects = ("", "torch")

    def __init__(self) -> None:
        torch.set_num_threads(1)  # a process that has used two threads cannot fork

    def run(self, case: Graph) -> tuple[Round, ...]:
        if reason := why_layout_matters(case):
            raise UnsupportedError(reason)
        torch.set_num_threads(threads_of(case))
        return observe_rounds(case, to_module(case))

    def repro(self, case: Graph) -> str:
        threads = f"    torch.set_num_threads({threads_of(case)})\n"
        return f"import torch\n\n\ndef compile_model(model, inputs):\n{threads}    return model\n"

    def environment(self) -> dict[str, str]:
        return {"vector instructions": torch.backends.cpu.get_cpu_capability()}
