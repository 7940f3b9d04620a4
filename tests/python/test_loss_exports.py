"""Softmax and cross-entropy, as people write it in PyTorch and as each exporter spells that."""

import onnx
import pytest
import torch
from torch.nn import functional

from support import plan_json

LOSSES = {
    "nll_loss": lambda logits, labels: functional.nll_loss(logits.log_softmax(1), labels),
    "log_of_softmax": lambda logits, labels: functional.nll_loss(logits.softmax(1).log(), labels),
    "gather": lambda logits, labels: -logits.log_softmax(-1).gather(1, labels[:, None]).mean(),
    "gather_and_squeeze": lambda logits, labels: (
        -logits.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)
    ).sum(),
    "index_by_arange": lambda logits, labels: (
        -logits.log_softmax(-1)[torch.arange(logits.shape[0]), labels].mean()
    ),
    "logsumexp": lambda logits, labels: functional.nll_loss(
        logits - logits.logsumexp(1, keepdim=True), labels
    ),
}


class Classifier(torch.nn.Module):
    def __init__(self, loss):
        super().__init__()
        self.linear = torch.nn.Linear(16, 10)
        self.loss = loss

    def forward(self, features, labels):
        return self.loss(self.linear(features), labels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("spelling", LOSSES)
def test_the_loss_is_one_kernel(spelling, exporter, tmp_path):
    path = tmp_path / "classifier.onnx"
    torch.onnx.export(
        Classifier(LOSSES[spelling]).eval(),
        (torch.zeros(4, 16), torch.zeros(4, dtype=torch.int64)),
        path,
        input_names=["features", "labels"],
        dynamic_axes={"features": {0: "batch"}, "labels": {0: "batch"}},
        dynamo=exporter == "dynamo",
        verbose=False,
    )
    plan = plan_json(path, "--dim", "batch=32")
    ops = [node.op_type for node in onnx.load(path).graph.node]
    if (spelling, exporter) == ("index_by_arange", "torchscript"):
        # This indexes the flattened table, where a negative label reads the row before (L24).
        assert "softmax_cross_entropy" not in [fusion["kind"] for fusion in plan["fusions"]]
        return
    # TorchScript makes one node of LogSoftmax and NLLLoss by itself.
    expected = [] if "SoftmaxCrossEntropyLoss" in ops else ["softmax_cross_entropy"]
    assert [fusion["kind"] for fusion in plan["fusions"]] == expected, ops
    assert plan["after"]["kernels"] == 2, ops
    assert expected or exporter == "torchscript"
