"""Small seeded changes to a model that a pattern matches, each just enough to make it wrong."""

import random

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

SIMILAR_OPS = (
    ("Add", "Sub", "Mul", "Div"),
    ("Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Neg", "Abs", "Sqrt"),
    ("ReduceMean", "ReduceMax", "ReduceMin"),
    ("Softmax", "LogSoftmax"),
    ("MaxPool", "AveragePool"),
)


def constants_of(graph):
    held = [a.t for node in graph.node for a in node.attribute if a.type == AttributeProto.TENSOR]
    return [*graph.initializer, *held]


def replace_tensor(tensor, array):
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(array), tensor.name))


def swap_operands(graph, rng):
    node = rng.choice([node for node in graph.node if len(node.input) > 1])
    first = rng.randrange(len(node.input) - 1)
    node.input[first], node.input[first + 1] = node.input[first + 1], node.input[first]


def read_another_value(graph, rng):
    position = rng.randrange(len(graph.node))
    earlier = [value.name for value in graph.input]
    earlier += [name for node in graph.node[:position] for name in node.output if name]
    inputs = graph.node[position].input
    inputs[rng.choice(range(len(inputs)))] = rng.choice(earlier)


def use_a_similar_op(graph, rng):
    node, family = rng.choice(
        [(node, family) for node in graph.node for family in SIMILAR_OPS if node.op_type in family]
    )
    node.op_type = rng.choice(family)


def change_a_constant(graph, rng):
    tensor = rng.choice(constants_of(graph))
    array = numpy_helper.to_array(tensor).copy()
    element = rng.choice(range(array.size))
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array.flat[element] *= rng.choice([-1, 0, 1.02, 2])
    elif array.dtype.kind == "i" and abs(int(array.flat[element])) < 100:
        array.flat[element] += rng.choice([-1, 1])
    replace_tensor(tensor, array)


def move_a_constant_to_other_axes(graph, rng):
    tensor = rng.choice([t for t in constants_of(graph) if t.data_type == TensorProto.FLOAT])
    array = numpy_helper.to_array(tensor)
    replace_tensor(tensor, np.expand_dims(array, rng.randrange(array.ndim + 1)))


def change_an_attribute(graph, rng):
    attribute = rng.choice([a for node in graph.node for a in node.attribute])
    if attribute.type == AttributeProto.INT and attribute.name != "to":
        attribute.i += rng.choice([-1, 1])
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f *= rng.choice([0.5, 100])
    elif attribute.name == "perm":
        attribute.ints[:] = rng.sample(list(attribute.ints), len(attribute.ints))
    elif attribute.type == AttributeProto.INTS and attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] += rng.choice([-1, 1])


def expose_an_inner_value(graph, rng):
    name = rng.choice(graph.node).output[0]
    if rng.random() < 0.5:
        graph.node.append(helper.make_node("Shape", [name], [f"shape_{len(graph.node)}"]))
        name = graph.node[-1].output[0]
    if name and all(output.name != name for output in graph.output):
        graph.output.append(onnx.ValueInfoProto(name=name))


def let_a_weight_be_overridden(graph, rng):
    weight = rng.choice([t for t in graph.initializer if t.data_type == TensorProto.FLOAT])
    if all(value.name != weight.name for value in graph.input):
        graph.input.append(
            helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )


def free_a_size(graph, rng):
    rng.choice(rng.choice(graph.input).type.tensor_type.shape.dim).dim_param = rng.choice("BS")


MUTATIONS = (
    swap_operands,
    read_another_value,
    use_a_similar_op,
    change_a_constant,
    move_a_constant_to_other_axes,
    change_an_attribute,
    expose_an_inner_value,
    let_a_weight_be_overridden,
    free_a_size,
)


def mutated(model, seed):
    """A copy with one or two changes. None when ONNX itself sees that it cannot run."""
    rng = random.Random(seed)
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for mutation in rng.choices(MUTATIONS, k=rng.randint(1, 2)):
        try:
            mutation(copy.graph, rng)
        except IndexError:  # The model has nothing of that sort to change.
            continue
    for output in copy.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    try:
        return onnx.shape_inference.infer_shapes(copy, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None
