"""Results that are computed once for each distinct agent, however many draws share it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

_MOST_BYTES = 200_000_000


class Memo:
    """Arrays by a label and a row of numbers. The least recently used go when there are many."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, bytes], np.ndarray] = OrderedDict()
        self._labels: dict[Hashable, int] = {}
        self._bytes = 0

    def __call__(
        self, label: Hashable, rows: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """[row, ...] for distinct rows [row, number]. `compute` gets the indices of new ones."""
        number = self._labels.setdefault(label, len(self._labels))
        keys = [(number, row.tobytes()) for row in rows]
        found = [self._kept.pop(key, None) for key in keys]
        if new := [index for index, known in enumerate(found) if known is None]:
            for index, array in zip(new, compute(np.array(new)), strict=True):
                found[index] = array.copy()
                self._bytes += array.nbytes + 200
        self._kept.update(zip(keys, found, strict=True))  # type: ignore[arg-type]
        while self._bytes > _MOST_BYTES:
            self._bytes -= self._kept.popitem(last=False)[1].nbytes + 200
        return np.array(found)


def distinct(parts: Sequence[Tensor]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct agents among some, each described by several vectors [..., number].

    Returns their joined vectors [distinct, number], the flat index of each one's first agent, and
    [...] which each agent is.
    """
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    joined = torch.cat([part.detach().double().expand(*shape, -1) for part in parts], -1)
    rows = np.ascontiguousarray(joined.reshape(-1, joined.shape[-1]).numpy())
    whole = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], first, which.reshape(shape)
