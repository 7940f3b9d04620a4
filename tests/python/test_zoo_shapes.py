"""Every inferred shape of every zoo model is what ONNX Runtime really produces."""

import onnx

from shapes import evaluate, inferred_shapes, input_sizes, real_shapes, without_annotations
from support import dim_options, run

SIZES = [(1, 5), (3, 11)]


def test_symbolic_shapes_of_an_export_are_exact(zoo_entry, model_file):
    model = without_annotations(onnx.load(zoo_entry.path()))
    inferred = inferred_shapes(model_file(model))

    for batch, sequence in SIZES:
        real = real_shapes(model, zoo_entry.inputs(batch, sequence))
        assert evaluate(inferred, zoo_entry.dims(batch, sequence)) == real


def test_sizes_of_an_export_are_plain_polynomials(zoo_entry, model_file):
    """Fusions compare expressions, so a leftover min(sequence, 512) would block them."""
    model = without_annotations(onnx.load(zoo_entry.path()))
    sizes = {str(size) for shape in inferred_shapes(model_file(model)).values() for size in shape}

    assert "batch" in sizes
    assert not [size for size in sizes if "(" in size or "//" in size]


def test_annotations_of_an_export_are_not_called_stale(zoo_entry):
    result = run("cost", zoo_entry.path())

    assert result.returncode == 0
    assert "annotat" not in result.stderr


def data_sizes(inferred, real, known):
    """Reads each symbol that is not `known` off the first tensor that has it as a size."""
    found = {}
    for name, shape in inferred.items():
        for size, actual in zip(shape, real[name], strict=True):
            if str(size).isidentifier() and size not in known:
                found.setdefault(size, actual)
    return found


def test_shapes_of_a_published_model_are_exact(published, model_file):
    model = without_annotations(onnx.load(published.path()))
    path = model_file(model)
    inferred = inferred_shapes(path)

    for batch, sequence in SIZES:
        inputs = published.inputs(batch, sequence)
        real = real_shapes(model, inputs)
        sizes = input_sizes(model, inputs)
        sizes |= data_sizes(inferred, real, sizes)
        assert evaluate(inferred, sizes) == real
        assert inferred_shapes(path, *dim_options(sizes)) == real
