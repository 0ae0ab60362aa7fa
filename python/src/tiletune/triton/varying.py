"""Gives the tensors of a warm-up values on which wrong configs can show."""

import torch
from torch import Tensor

# A float tensor counts as blank if this share of it is zero.
_BLANK_SHARE = 0.9


def _is_monotonous(tensor: Tensor) -> bool:
    """Whether all elements are alike, or all rows, as when a model runs on one token repeated."""
    if tensor.ndim == 0 or tensor.numel() == 1:
        return False
    rows = tensor.reshape(-1, tensor.shape[-1])
    return bool((rows == (rows[:1] if len(rows) > 1 else rows[0, 0])).all())


def _vary_floats(tensor: Tensor) -> None:
    values = tensor.double() if tensor.dtype == torch.float64 else tensor.float()
    if not values.isfinite().any():
        values = torch.zeros_like(values)
    # The new values are small and positive, or keep their sign and about their size, so that they
    # stay within the domain of a logarithm, a root or an exponential.
    noise = torch.rand_like(values)
    if (values == 0).float().mean() >= _BLANK_SHARE:
        tensor.copy_(torch.where(values == 0, (1 + 7 * noise) / 32, values))
    elif _is_monotonous(values):
        tensor.copy_(values * (0.5 + noise / 2))


def vary(tensors: list[Tensor]) -> bool:
    """Fills blank and monotonous tensors with random values. Returns whether any had to stay blank.

    Wide integers beside floats stay as they are, since they are mostly indices, lengths or locks.
    """
    tensors = [t for t in tensors if t.numel() and 0 not in t.stride() and not t.is_complex()]
    has_floats = any(tensor.is_floating_point() for tensor in tensors)
    stays_blank = False
    for tensor in tensors:
        if tensor.is_floating_point():
            _vary_floats(tensor)
        elif tensor.itemsize == 1 or not has_floats:
            if not tensor.any():
                tensor.copy_(torch.rand(tensor.shape, device=tensor.device) < 0.5)
        else:
            stays_blank |= not tensor.any()
    return stays_blank
