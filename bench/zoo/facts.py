"""What an architecture consists of, counted on its PyTorch module and not on any export."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn
from transformers import activations
from transformers.models.bert.modeling_bert import BertSelfAttention
from transformers.models.gpt2.modeling_gpt2 import GPT2Attention
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaMLP, LlamaRMSNorm
from transformers.models.vit.modeling_vit import ViTAttention
from transformers.pytorch_utils import Conv1D


@dataclass(frozen=True)
class Facts:
    """How often one forward pass applies each building block."""

    attention_blocks: int
    linear_layers: int
    biased_linear_layers: int
    convolutions: int
    layer_norms: int
    rms_norms: int
    # Both exporters fold these into the convolutions' weights.
    batch_norms: int
    erf_gelus: int
    tanh_gelus: int
    swiglus: int
    # One for the queries and one for the keys of each rotary attention block.
    rope_applications: int


def count(model: nn.Module, run: Callable[[], object]) -> Facts:
    """Count the layers that `run` calls. A layer that is shared or unused counts as it runs."""
    called: list[nn.Module] = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, _: called.append(layer))
        for layer in model.modules()
    ]
    run()
    for hook in hooks:
        hook.remove()

    def calls(*kinds: type[nn.Module]) -> int:
        return sum(isinstance(layer, kinds) for layer in called)

    linear = [layer for layer in called if isinstance(layer, nn.Linear | Conv1D)]
    return Facts(
        attention_blocks=calls(BertSelfAttention, GPT2Attention, LlamaAttention, ViTAttention),
        linear_layers=len(linear),
        biased_linear_layers=sum(layer.bias is not None for layer in linear),
        convolutions=calls(nn.Conv2d),
        layer_norms=calls(nn.LayerNorm),
        rms_norms=calls(LlamaRMSNorm),
        batch_norms=calls(nn.BatchNorm2d),
        erf_gelus=calls(activations.GELUActivation),
        tanh_gelus=calls(activations.NewGELUActivation),
        swiglus=calls(LlamaMLP),
        rope_applications=2 * calls(LlamaAttention),
    )
