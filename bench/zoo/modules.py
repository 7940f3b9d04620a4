"""Builds a recipe's PyTorch module, with seeded random weights."""

import copy
from collections.abc import Mapping
from typing import Any, cast

import torch
import transformers
from torch import Tensor, nn
from torchvision.models import mobilenetv3
from transformers.pytorch_utils import Conv1D

from bench.zoo.inputs import Inputs
from bench.zoo.recipes import Recipe

SEED = 0


class Model(nn.Module):
    """A library's model as the exporters want it: positional tensors in, one tensor out."""

    def __init__(self, model: nn.Module, input_names: list[str], output_name: str) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names
        self.output_name = output_name

    def forward(self, *inputs: Tensor) -> Tensor:
        """Run the model on its inputs, given in the order of `input_names`."""
        output: Tensor
        if isinstance(self.model, transformers.PreTrainedModel):
            named = dict(zip(self.input_names, inputs, strict=True))
            output = self.model(**named)[self.output_name]
        else:
            output = self.model(*inputs)
        return output

    def arguments(self, inputs: Inputs) -> tuple[Tensor, ...]:
        """Return named arrays as arguments for `forward`."""
        return tuple(torch.from_numpy(inputs[name]) for name in self.input_names)


def build(recipe: Recipe) -> Model:
    """Return the recipe's model in evaluation mode. The same recipe gives the same weights."""
    sample = recipe.inputs(batch=4, sequence=8, seed=SEED)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(SEED)
        model = Model(_architecture(recipe), list(sample), recipe.output).eval()
        _randomise_parameters(model)
        _randomise_statistics(model, sample)
    return model


def _architecture(recipe: Recipe) -> nn.Module:
    if recipe.model_class == "MobileNetV3":
        return _mobilenet_v3(recipe.config)
    model_class = getattr(transformers, recipe.model_class)
    config = model_class.config_class(**copy.deepcopy(recipe.config))
    # The pooler is not on the way to BERT's exported output.
    options = {"add_pooling_layer": False} if recipe.model_class == "BertModel" else {}
    model = model_class(config, **options)
    if recipe.output == "loss":
        # transformers would fall back to this, with a warning.
        model.loss_type = "ForCausalLM"
    return cast("nn.Module", model)


def _mobilenet_v3(config: Mapping[str, Any]) -> nn.Module:
    model: nn.Module
    if "blocks" in config:
        blocks = [
            mobilenetv3.InvertedResidualConfig(*block, dilation=1, width_mult=1.0)
            for block in config["blocks"]
        ]
        model = mobilenetv3.MobileNetV3(blocks, last_channel=64, num_classes=config["num_labels"])
    else:
        model = mobilenetv3.mobilenet_v3_large(num_classes=config["num_labels"])
    return model


def _randomise_parameters(model: nn.Module) -> None:
    """Replace the libraries' initial values, whose zeros and ones would hide a wrong fusion."""
    for layer in model.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if name == "bias":
                parameter.normal_(std=0.1)
            elif parameter.dim() == 1:
                parameter.uniform_(0.5, 1.5)
            else:
                parameter.normal_(std=_fan_in(layer, parameter) ** -0.5)


def _fan_in(layer: nn.Module, weight: Tensor) -> int:
    if isinstance(layer, nn.Conv2d):
        return weight[0].numel()
    return weight.shape[0 if isinstance(layer, Conv1D) else -1]


def _randomise_statistics(model: Model, sample: Inputs) -> None:
    """Scatter BatchNorm's statistics around the true ones.

    With arbitrary statistics the signal dies or explodes on its way through a deep network, and
    the output stops depending on the early layers.
    """
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    model(*model.arguments(sample))
    model.eval()
    for norm in norms:
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        mean += 0.1 * variance.sqrt() * torch.randn_like(mean)
        variance *= torch.empty_like(variance).uniform_(0.8, 1.6)
