import math

import torch

from parityfuzz.campaign.summary import Counts, Summary
from parityfuzz.reports.json_summary import summary_json
from tests.graphs import traced, verdict_on

aten = torch.ops.aten


def test_the_masked_share_is_given_for_each_op():
    graph = traced(lambda x: aten.to.dtype(aten.neg.default(x), torch.int32), [math.nan, 1.0])
    counts = Counts()
    counts.by_oracle.update(verdict_on(graph, torch.tensor([0, -1], dtype=torch.int32)).counts)
    reported = summary_json(Summary(targets={"mine": counts}))["targets"]["mine"]
    assert reported["masked_share"] == 0.5
    assert reported["masked_share_by_op"] == {"neg": 0.0, "to": 0.5}
