"""Torch's global state while a network runs, whatever the caller has set."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from smtom.randomness import threads


@contextmanager
def single_precision(*, gradients: bool = False, thread_count: int = 1) -> Iterator[None]:
    """Make new tensors float32 for a block, with gradients on or off."""
    with threads(thread_count), torch.inference_mode(False), torch.set_grad_enabled(gradients):
        before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(before)


def on_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Values from the CPU, in single precision on a device.

    They are cast before they move. On `mps`, the gradient of doing both at once fails.
    """
    return values.float().to(device)


@contextmanager
def device_seeded(device: torch.device) -> Iterator[None]:
    """Within `seeded`, set an accelerator's generator by the same key, and put it back after."""
    if device.type == "cpu":
        yield
        return
    accelerator = torch.get_device_module(device.type)
    before = accelerator.get_rng_state()
    accelerator.manual_seed(torch.initial_seed())
    try:
        yield
    finally:
        accelerator.set_rng_state(before)
