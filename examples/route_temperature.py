"""A planner with a trait: some agents keep to the shortest route, and others hardly care.

    smtom check --plugin examples/route_temperature.py --world my.toml

with this in my.toml:

    [planner]
    kind = "own-temperature"

Routes are then evidence, and each attribution has the expected `route_temperature`.
"""

import pyro.distributions as dist
import torch
from torch import Tensor

from smtom import KShortest, load_world, parameter


class OwnTemperature(KShortest):
    """Each agent has its own temperature, log-normal about the planner's."""

    kind = "own-temperature"
    reads = ("route_temperature",)

    spread: float = parameter(
        1.0, low=0.05, high=4.0, description="The standard deviation of its logarithm."
    )

    def traits(self, character: Tensor) -> dict[str, dist.TorchDistribution]:
        # Torch's logarithm keeps the gradient that `fit` follows, which `math.log` would lose.
        middle = torch.as_tensor(self.temperature, dtype=torch.float64).log()
        return {"route_temperature": dist.LogNormal(middle, self.spread)}

    def adjust(
        self, log_probs: Tensor, options: Tensor, goal: Tensor, *, route_temperature: Tensor
    ) -> Tensor:
        return log_probs * self.temperature / route_temperature[..., None]


if __name__ == "__main__":
    from smtom import check

    print(check(load_world().replace(planner=OwnTemperature())))
