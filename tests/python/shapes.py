"""Compares the shapes that the tool infers with those that ONNX Runtime produces."""

import onnx

from support import cost_json, run_onnx


def without_annotations(model):
    """Removes every declared shape but those of the inputs, and returns the model."""
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def inferred_shapes(path, *options):
    """Returns each result's shape in the report of `fuseplan cost`, by name."""
    nodes = cost_json(path, *options)["nodes"]
    return {out["name"]: out["shape"] for node in nodes for out in node["outputs"] if out["name"]}


def real_shapes(model, inputs):
    """Runs a model and returns the shape of every result, by name."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [name for node in model.graph.node for name in node.output if name]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = run_onnx(exposed, inputs)
    return {name: list(value.shape) for name, value in zip(names, values, strict=True)}


def input_sizes(model, inputs):
    """Returns the value that these inputs give to each named size."""
    return {
        dim.dim_param: size
        for declared in model.graph.input
        for dim, size in zip(
            declared.type.tensor_type.shape.dim, inputs[declared.name].shape, strict=True
        )
        if dim.dim_param
    }


def evaluate(shapes, sizes):
    """Returns the shapes as numbers. A symbol that `sizes` lacks is an error."""
    scope = {"__builtins__": {}, "min": min, "max": max, **sizes}
    return {name: [eval(str(size), scope) for size in shape] for name, shape in shapes.items()}
