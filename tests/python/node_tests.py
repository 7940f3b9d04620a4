"""The tests of single operators that ship in the `onnx` package."""

import functools
import warnings

from onnx.backend.test.loader import load_model_tests


@functools.cache
def node_tests():
    """Each by its name. They are shared, so copy a model before changing it."""
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}
