"""fuseplan as a pass of PyTorch. Nothing else in the package imports this folder at its top.

    layout ─▶ simplify ─▶ convolutions ─▶ expand ─▶ lower ─▶ planning ─▶ steps ─▶ program

`backend` runs these on each graph of AOTAutograd; in training, `partition` follows `layout`. Those
before `lower` only restate the graph; the library alone decides what is fused.
"""
