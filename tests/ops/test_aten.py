import torch

from parityfuzz.ops import aten


def test_without_onednn_a_large_batch_is_still_convolved_directly():
    x = torch.ones(16, 1, 4)
    x[0, 0, 0] = torch.nan
    with aten.without_onednn():
        assert torch.conv1d(x, torch.ones(1, 1, 1)).isnan().sum() == 1
