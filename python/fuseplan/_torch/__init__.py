"""fuseplan as a pass of PyTorch. Nothing else in the package imports this folder at its top.

    layout ─▶ simplify ─▶ convolutions ─▶ expand ─▶ lower ─▶ planning ─▶ steps ─▶ program

`backend` runs these on each graph of AOTAutograd; in training, `partition` follows `layout`. Those
before `lower` only restate the graph; the library alone decides what is fused.
"""

import torch

from fuseplan._errors import DependencyError

OLDEST_PYTORCH = (2, 6)

if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_PYTORCH:
    raise DependencyError(
        f"fuseplan needs PyTorch {OLDEST_PYTORCH[0]}.{OLDEST_PYTORCH[1]} or newer, and this is "
        f"{torch.__version__}; run `pip install --upgrade torch`",
        name="torch",
    )
