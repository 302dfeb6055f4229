"""A choice rule with a small neural network in it, learned from trips whose minds are hidden.

    python examples/neural_choice.py FOLDER

It learns the rule, saves and loads the world, inverts it, and amortizes it into FOLDER.
"""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn

import smtom


class NeuralChoice(smtom.ChoiceRule):
    """A place's desire, times what a network makes of how far away it is."""

    kind = "neural"

    net: nn.Module = smtom.parameter(
        lambda settings: nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    )

    def utility(self, hundred_metres: Tensor) -> Tensor:
        return self.net(hundred_metres[..., None] - 3)[..., 0]

    def weights(self, desire: Tensor, belief: Tensor, start: Tensor) -> Tensor:
        metres = torch.from_numpy(self.places.distance)[start].nan_to_num(posinf=0.0)
        return desire * belief * self.utility(metres / 100).exp()


class Stroll(NeuralChoice):
    """The true rule, which `fit` is not told: a walk of 300 m is the most inviting."""

    def utility(self, hundred_metres: Tensor) -> Tensor:
        return -0.5 * (hundred_metres - 3) ** 2


def main(folder: Path, agents: int = 60, steps: int = 200) -> None:
    town = smtom.grid_world("a.....b\n.##.##.\n.c...d.\n.#.###.\ne.....f", sight=None, metres=50)
    town = town.replace(beliefs=smtom.Catalogue(closed={"open": [], "late": ["b", "c"]}))
    truth = town.replace(choice=Stroll())
    log = smtom.simulate(truth, agents=agents)["train"]

    fitted = smtom.fit(town.replace(choice=NeuralChoice()), log, fix=["all"], free=["choice"])
    smtom.save_world(fitted.world, folder / "world.toml")
    world = smtom.load_world(folder / "world.toml")

    desire = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 2, 3, 4, 5, 6], [9, 1, 5, 1, 1, 3.0]])[:, None]
    asked = desire.double(), torch.ones(6).double(), torch.arange(len(world.streets))
    apart = (world.goal_probs(*asked) - truth.goal_probs(*asked)).abs().sum(-1) / 2
    print(f"Total variation from the true rule: {apart.mean():.3f}, and at most {apart.max():.3f}")

    others = smtom.simulate(truth, agents=agents // 6, seed=1, splits=["test_new_agent"])
    run = smtom.train(world, smtom.Settings.choose("bdi", steps=steps), folder / "run")
    scores = smtom.compare(run, others).rows.query("metric == 'log_loss' and reveal == 0.5")
    print(scores[["method", "value"]].round(3).to_string(index=False, header=["", "log loss"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
