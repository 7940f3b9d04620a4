"""The zoo is what other tests take it for: faithful exports, with values that expose mistakes."""

from collections import Counter

import numpy as np
import onnx
import pytest

from bench import zoo
from bench.zoo import recipes
from bench.zoo.cache import cached
from bench.zoo.catalog import export_key
from bench.zoo.inputs import padding_mask
from support import EXAMPLE, run_onnx


@pytest.mark.parametrize(("batch", "sequence"), [(1, 5), (4, 19)])
def test_export_matches_pytorch(zoo_entry, batch, sequence):
    inputs = zoo_entry.inputs(batch, sequence)
    (actual,) = run_onnx(zoo_entry.path(), inputs)
    expected = zoo_entry.reference(inputs)

    if zoo_entry.name in {"gpt2-dynamo", "llama-dynamo"}:
        # This exporter masks with the lowest float, not -inf. A query that is left of every token
        # then attends to all keys equally, where PyTorch's attends to none.
        has_keys = inputs["attention_mask"].cumsum(axis=1) > 0
        actual, expected = actual[has_keys], expected[has_keys]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=False, strict=True)


def test_output_depends_on_the_input(zoo_entry):
    first, second = (run_onnx(zoo_entry.path(), zoo_entry.inputs(2, 9, seed)) for seed in (1, 2))
    assert np.abs(first[0] - second[0]).max() > 1e-3


def test_sizes_are_named(zoo_entry):
    for value in onnx.load(zoo_entry.path()).graph.input:
        names = [dim.dim_param for dim in value.type.tensor_type.shape.dim if dim.dim_param]
        assert names == list(zoo_entry.dims())


def test_no_parameter_or_statistic_is_uniform(zoo_entry):
    for name, tensor in zoo_entry.module().state_dict().items():
        assert not tensor.is_floating_point() or tensor.std() > 0, name


def test_facts_agree_with_the_export(zoo_entry):
    facts = zoo_entry.facts()
    ops = Counter(node.op_type for node in onnx.load(zoo_entry.path()).graph.node)

    assert ops["Softmax"] == facts.attention_blocks
    assert ops["MatMul"] + ops["Gemm"] == facts.linear_layers + 2 * facts.attention_blocks
    assert ops["Conv"] == facts.convolutions
    assert ops["LayerNormalization"] + ops["Sqrt"] == facts.layer_norms + facts.rms_norms
    assert ops["Gelu"] + ops["Erf"] == facts.erf_gelus
    assert ops["Tanh"] == facts.tanh_gelus
    assert ops["Sigmoid"] == facts.swiglus
    assert ops["Neg"] == facts.rope_applications


def test_published_model_runs_on_its_inputs(published):
    result = run_onnx(published.path(), published.inputs(batch=1, sequence=12))[0]
    assert np.isfinite(result).all()
    assert result.std() > 0


@pytest.mark.zoo
def test_example_is_what_its_recipe_gives():
    from bench.zoo.modules import build

    inputs = recipes.EXAMPLE.inputs(batch=2, sequence=11, seed=0)
    module = build(recipes.EXAMPLE)
    expected = module(*module.arguments(inputs)).detach().numpy()
    np.testing.assert_allclose(run_onnx(EXAMPLE, inputs)[0], expected, rtol=1e-4, atol=1e-5)


def test_example_is_small_and_names_no_source_file():
    content = EXAMPLE.read_bytes()
    assert len(content) < 1_000_000
    assert b"site-packages" not in content


def test_masks_are_padded_on_either_side():
    left, right, whole = padding_mask(batch=3, sequence=9, seed=0)
    assert (left[0], left[-1]) == (0, 1)
    assert (right[0], right[-1]) == (1, 0)
    assert whole.all()


def test_a_changed_recipe_has_another_key():
    recipe = zoo.entry("gpt2-dynamo").recipe
    assert export_key(recipe) == export_key(recipe.resized())
    assert export_key(recipe) != export_key(recipe.resized(n_layer=5))


def test_cache_makes_a_file_once_for_each_key(tmp_path):
    def fetch(key, text):
        return cached(tmp_path / "model", key, lambda path: path.write_text(text)).read_text()

    assert [fetch("a", "1"), fetch("a", "2"), fetch("b", "3")] == ["1", "1", "3"]


def test_cache_keeps_nothing_of_a_failed_attempt(tmp_path):
    def fail_halfway(path):
        path.write_text("half")
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        cached(tmp_path / "model", "a", fail_halfway)
    assert not (tmp_path / "model").exists()
