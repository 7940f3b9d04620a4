"""A model whose names would be markup, if a report let them."""

from onnx import TensorProto, helper

# Each name, and how a report shows it.
HOSTILE = {
    name.encode(): name
    for name in [
        "</script><script>console.log(1)</script>",
        "<!--<script>",
        "<img src=x onerror=console.log(1)>",
        "a\"]; n0 -> injected; //'",
        "\\N \\G &amp; ends in \\",
        "@DATA@ @SCRIPTS@ ${1} __proto__",
        "größe 层",
    ]
} | {b"bad\xff\xc3": r"bad\xff\xc3", b"line\nfeed\xe2\x80\xae": r"line\x0afeed\xe2\x80\xae"}


def hostile_model(directory):
    """Node i has name i. The last is of an unknown op, and all the other names are hostile too."""
    markup = '</script><img src=x>"\\'
    tensors = [f"{markup}{number}" for number in range(len(HOSTILE) + 1)]
    # Protobuf takes only UTF-8, so the names replace stand-ins of their lengths.
    stand_ins = [str(number).ljust(len(name), "~") for number, name in enumerate(HOSTILE)]
    nodes = [
        helper.make_node("Tanh", [tensors[number]], [tensors[number + 1]], name)
        for number, name in enumerate(stand_ins)
    ]
    nodes[-1].op_type, nodes[-1].domain = markup, "other"
    ends = [
        [helper.make_tensor_value_info(tensors[i], TensorProto.FLOAT, [markup])] for i in (0, -1)
    ]
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("other", 1)]
    model = helper.make_model(helper.make_graph(nodes, markup, *ends), opset_imports=imports)
    data = model.SerializeToString()
    for stand_in, name in zip(stand_ins, HOSTILE, strict=True):
        data = data.replace(stand_in.encode(), name)
    path = directory / '<img src=x>".onnx'
    path.write_bytes(data)
    return path
