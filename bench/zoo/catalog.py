"""The exported models: each architecture, through each exporter, at each size."""

import ast
import functools
import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from numpy.typing import NDArray

from bench.zoo import recipes
from bench.zoo.cache import cached, zoo_directory
from bench.zoo.inputs import Inputs

if TYPE_CHECKING:
    from bench.zoo.facts import Facts
    from bench.zoo.modules import Model

Size = Literal["small", "full"]
Exporter = Literal["torchscript", "dynamo"]

_RECIPES = {"small": recipes.SMALL, "full": recipes.FULL}
_EXPORT_SOURCES = ("export.py", "inputs.py", "modules.py")
_EXPORT_PACKAGES = ("onnx", "onnxscript", "torch", "torchvision", "transformers")


@dataclass(frozen=True)
class Entry:
    """One exported model."""

    architecture: str
    exporter: Exporter
    size: Size

    @property
    def name(self) -> str:
        """The file's stem, such as `gpt2-loss-dynamo`."""
        return f"{self.architecture}-{self.exporter}"

    @property
    def recipe(self) -> recipes.Recipe:
        """The model's class and configuration."""
        return _RECIPES[self.size][self.architecture]

    def path(self) -> Path:
        """Return the model's file, exporting it if it is missing or out of date."""
        target = zoo_directory() / self.size / f"{self.name}.onnx"
        return cached(target, export_key(self.recipe), self._export)

    def inputs(self, batch: int = 1, sequence: int = 128, seed: int = 0) -> Inputs:
        """Return seeded inputs, by name. An image model has no use for `sequence`."""
        return self.recipe.inputs(batch, sequence, seed)

    def dims(self, batch: int = 1, sequence: int = 128) -> dict[str, int]:
        """Return these sizes by name, less any that the model does not have."""
        return {"batch": batch} | ({"sequence": sequence} if self.recipe.text_inputs else {})

    def module(self) -> "Model":
        """Build the PyTorch module, with the weights that the file has."""
        from bench.zoo.modules import build

        return build(self.recipe)

    def reference(self, inputs: Inputs) -> NDArray[Any]:
        """Return the model's one output, as PyTorch computes it."""
        module = self.module()
        output: NDArray[Any] = module(*module.arguments(inputs)).detach().numpy()
        return output

    def facts(self) -> "Facts":
        """Count the architecture's attention blocks, linear layers, norms and activations."""
        from bench.zoo.facts import count

        module = self.module()
        return count(module, lambda: module(*module.arguments(self.inputs(sequence=2))))

    def _export(self, target: Path) -> None:
        from bench.zoo.export import export

        export(self.recipe, self.exporter, target)


def entries(size: Size = "small") -> list[Entry]:
    """Return every exported model of one size."""
    return [
        Entry(architecture, exporter, size)
        for architecture in _RECIPES[size]
        for exporter in get_args(Exporter)
    ]


def entry(name: str, size: Size = "small") -> Entry:
    """Return the exported model of this name."""
    by_name = {model.name: model for model in entries(size)}
    if name not in by_name:
        raise KeyError(f"the zoo has no '{name}'; it has {', '.join(by_name)}")
    return by_name[name]


def export_key(recipe: recipes.Recipe) -> str:
    """Return a digest that changes with the recipe, the code that exports it, or a library."""
    inputs = recipe.text_inputs.__name__ if recipe.text_inputs else None
    described = (recipe.model_class, recipe.config, recipe.output, inputs, _toolchain())
    return hashlib.sha256(repr(described).encode()).hexdigest()


@functools.cache
def _toolchain() -> list[str]:
    # Syntax trees, so that a reworded comment does not export gigabytes again.
    code = [ast.dump(ast.parse(Path(__file__).with_name(f).read_text())) for f in _EXPORT_SOURCES]
    return code + [version(package) for package in _EXPORT_PACKAGES]
