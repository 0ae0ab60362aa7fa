"""Kernels to tune and to learn from. Each module can be given to `--load`, or copied."""
