"""Kernels for a GPU. `plans` needs none, and `speed` needs one; docs/gpu.md has both."""
