"""Beliefs: agents learn that a place is open by walking past it.

    smtom check --plugin examples/walk_past.py --world my.toml

with this in my.toml, above its [beliefs.closed]:

    [beliefs]
    kind = "walk-past"
    sight = 30.0
"""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from smtom import Catalogue, load_world


class WalkPast(Catalogue):
    """A spell begins with closures from a catalogue. A place that is seen is known to be open."""

    kind = "walk-past"

    sight: float = Field(default=30.0, ge=0, description="Metres from which a place is seen.")

    @cached_property
    def _visible(self) -> Tensor:
        """[node + 1, place]. The last row, of zeros, is what a route's padding of -1 picks."""
        metres = torch.from_numpy(self.places.streets.metres)
        near = (metres[:, None] - metres[self.places.nodes]).norm(dim=-1) <= self.sight
        return torch.cat([near, torch.zeros_like(near[:1])])

    def transition(self, belief: Tensor, route: Tensor) -> Tensor:
        return torch.where(self._visible[route].any(-2), 1.0, belief)

    def closable(self) -> np.ndarray:
        # Walking closes nothing, so only the catalogue's closures can be inferred.
        return (self.initial().values < 1).any(0).numpy()


if __name__ == "__main__":
    from smtom import check

    world = load_world()
    print(check(world.replace(beliefs=WalkPast(closed=world.beliefs.closed))))
