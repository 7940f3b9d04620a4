"""Peak memory does not depend on the size of the weights."""

import onnx
import pytest
from onnx import TensorProto, helper

from support import peak_bytes

LAYERS = 510
LARGE = 1024  # 510 such square matrices are just under 2 GiB
# Pages of the mapped file that may be resident at one time.
SLACK = 8 << 20


def header(number, length):
    """The tag and the length of a field of bytes."""
    encoded = bytearray([number << 3 | 2])
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])


def layers(width):
    """A model without its weights, and those weights without their data."""
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])]
        for name in ("x0", f"x{LAYERS}")
    ]
    weights = [
        TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[width, width])
        for i in range(LAYERS)
    ]
    graph = helper.make_graph(nodes, "layers", *ends)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), weights


def save_inline(path, width):
    """The weights are holes in a sparse file."""
    model, weights = layers(width)
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    size = 4 * width * width
    starts = [weight.SerializeToString() + header(9, size) for weight in weights]
    starts = [header(5, len(start) + size) + start for start in starts]
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        file.write(header(7, len(graph) + sum(len(start) + size for start in starts)))
        for start in starts:
            file.write(start)
            file.seek(size, 1)
        file.write(graph)
    # A fault maps the cached pages around it too, so the cache must hold the file.
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def save_external(path, width):
    model, weights = layers(width)
    size = 4 * width * width
    for index, weight in enumerate(weights):
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=f"{path.stem}.data")
        weight.external_data.add(key="offset", value=str(index * size))
    model.graph.initializer.extend(weights)
    onnx.save(model, path)
    with path.with_suffix(".data").open("wb") as file:
        file.truncate(LAYERS * size)


@pytest.mark.parametrize("save", [save_inline, save_external])
def test_two_gigabytes_of_weights_take_no_memory(tmp_path, save):
    small, large = tmp_path / "small.onnx", tmp_path / "large.onnx"
    save(small, 16)
    save(large, LARGE)
    try:
        assert sum(file.stat().st_size for file in tmp_path.glob("large.*")) > 2e9
        assert peak_bytes("plan", large) <= peak_bytes("plan", small) + SLACK
    finally:
        for file in tmp_path.glob("large.*"):
            file.unlink()
