import torch
import torch.ao.quantization.fx._decomposed

from parityfuzz.checks.hunt.units import Units
from parityfuzz.checks.model.conversion import to_graph

QD, GRID = torch.ops.quantized_decomposed, (0.5, 0, -128, 127, torch.int8)


class Quantized(torch.nn.Module):
    def forward(self, x):
        q = QD.quantize_per_tensor(x.sin(), *GRID)
        q = QD.quantize_per_tensor(QD.dequantize_per_tensor(q, *GRID).relu(), *GRID)
        return QD.dequantize_per_tensor(q, *GRID)


def test_a_quantized_model_is_cut_only_at_its_integers():
    x = torch.ones(2)
    units = Units(to_graph(torch.export.export(Quantized(), (x,)), [x])[0])
    assert [units.whole((p,)) for p in range(6)] == [(0,), (1,), *[(2, 3, 4)] * 3, (5,)]
