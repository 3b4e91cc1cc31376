"""torch's own CPU kernels, in float32 and in 16 bits, against the same ops in float64."""

import torch

from parityfuzz.cases.graph import Graph, Round
from parityfuzz.cases.verdict import Precision, Traits
from parityfuzz.emit.torch_module import to_module
from parityfuzz.targets.base import Target
from parityfuzz.targets.graph_runs import observe_rounds


class TorchEager(Target[Graph]):
    traits = Traits(Precision(trusts_eager=False), stretch=128)
    projects = ("", "torch")

    def __init__(self) -> None:
        torch.set_num_threads(1)  # a process that has used two threads cannot fork

    def run(self, case: Graph) -> tuple[Round, ...]:
        return observe_rounds(case, to_module(case))

    def repro(self, case: Graph) -> str:
        return "def compile_model(model, inputs):\n    return model\n"

    def environment(self) -> dict[str, str]:
        return {"vector instructions": torch.backends.cpu.get_cpu_capability()}
