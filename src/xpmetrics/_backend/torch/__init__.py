"""PyTorch: tensors that need no gradient are seen, without a copy, as NumPy or CuPy arrays."""

from xpmetrics._backend.torch.route import PortableTorch, Torch, placed_on

__all__ = ["PortableTorch", "Torch", "placed_on"]
