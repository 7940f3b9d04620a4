"""Fills the zoo, and prints the path of each model."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from bench.zoo import PUBLISHED, Entry, Published, Size, entries, recipes
from bench.zoo.cache import REPOSITORY
from bench.zoo.decoders import Decoder, decoders

DEFAULT_GROUPS = ["small", "published"]
GROUPS = [*get_args(Size), "published", "decoders", "example"]


def write_example() -> Path:
    """Write the model that the examples use."""
    from bench.zoo.export import export

    path = REPOSITORY / "examples" / "encoder.onnx"
    export(recipes.EXAMPLE, "torchscript", path)
    return path


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="./dev zoo", description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        default=DEFAULT_GROUPS,
        metavar="GROUP",
        help=f"any of {', '.join(GROUPS)} (default: {' '.join(DEFAULT_GROUPS)})",
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only the models with TEXT in their name"
    )
    options = parser.parse_args()
    if unknown := [group for group in options.groups if group not in GROUPS]:
        parser.error(f"no group '{unknown[0]}'; choose from {', '.join(GROUPS)}")

    models: list[Entry | Published | Decoder] = []
    for group in options.groups:
        if group == "published":
            models += PUBLISHED.values()
        elif group == "decoders":
            models += decoders("full")
        elif group != "example":
            models += entries(group)
    chosen = [model for model in models if options.only in model.name]
    if models and not chosen:
        names = ", ".join(model.name for model in models)
        sys.exit(f"no model has '{options.only}' in its name; there are {names}")

    if "example" in options.groups:
        print(write_example())
    for model in chosen:
        print(model.path(), flush=True)


if __name__ == "__main__":
    main()
