"""Small models in the text IR, for the tests of the command line and its reports."""

from itertools import pairwise
from pathlib import Path

LINEAR = """
input x: f32[batch, sequence, 8]
weight w: f32[8, 16]
weight b: f32[16]
p = matmul(x, w) @fc
y = add(p, b) @bias
output y
"""


def save_text(directory, text, name="model.fuseplan"):
    """Saves statements of the text IR under a header, and returns the path."""
    path = Path(directory) / name
    path.write_text(f"fuseplan 1\n{text}", encoding="utf-8")
    return path


def layers(widths):
    """A stack of linear layers with a relu each; layer i maps widths[i] to widths[i + 1]."""
    lines = [f"input h0: f32[batch, {widths[0]}]"]
    for i, (fan_in, fan_out) in enumerate(pairwise(widths)):
        lines += [
            f"weight w{i}: f32[{fan_in}, {fan_out}]; weight b{i}: f32[{fan_out}]",
            f"p{i} = matmul(h{i}, w{i}); s{i} = add(p{i}, b{i}); h{i + 1} = relu(s{i})",
        ]
    return "\n".join([*lines, f"output h{len(widths) - 1}"])
