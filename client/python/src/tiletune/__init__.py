"""A client of tiletuned: look tilings up, tune them, and warm a deployment's cache."""

from tiletune.client import Client, Warmup
from tiletune.model import Answer, Matmul, Problem, Softmax, TiletuneError
from tiletune.transport import Access

__all__ = ["Access", "Answer", "Client", "Matmul", "Problem", "Softmax", "TiletuneError", "Warmup"]
