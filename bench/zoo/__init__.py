"""The model zoo: real architectures with seeded random weights, and published ONNX files.

Importing this package is cheap. PyTorch loads only when a model must be built.
"""

from bench.zoo.catalog import Entry, Exporter, Size, entries, entry
from bench.zoo.published import PUBLISHED, Published

__all__ = ["PUBLISHED", "Entry", "Exporter", "Published", "Size", "entries", "entry"]
