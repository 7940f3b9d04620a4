"""Models whose graph lies under an If."""

import copy

import onnx
from onnx import helper


def under_an_if(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model as exporters merge two decoders: a branch for each, the weights outside."""
    graph = model.graph
    branch = helper.make_graph(graph.node, "branch", [], graph.output, value_info=graph.value_info)
    outputs = copy.deepcopy(list(graph.output))
    for info in outputs:
        info.name = f"merged_{info.name}"
    names = [info.name for info in outputs]
    choice = helper.make_node("If", ["first"], names, then_branch=branch, else_branch=branch)
    inputs = [*graph.input, helper.make_tensor_value_info("first", onnx.TensorProto.BOOL, [1])]
    return helper.make_model(
        helper.make_graph([choice], "merged", inputs, outputs, graph.initializer),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=model.functions,
    )
