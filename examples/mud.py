"""Costs and rewards from one path, as in Jara-Ettinger, Schulz and Tenenbaum (2020).

A walker leaves the near fruit N, and goes round the mud to the far fruit K. So it likes K better,
and dislikes mud. One who goes straight across likes K better too, but hardly minds mud.
"""

import smtom

FRUIT = smtom.Options([0, 5, 10, 15, 20, 25])
world = smtom.grid_world(
    """
    .......
    .~~~~~.
    @~~~~~K
    N~~~~~~
    """,
    terrain={"~": "mud"},
    policy=smtom.Rational(
        rewards={"K": FRUIT, "N": FRUIT}, costs={"mud": smtom.Options([0, 0.5, 1, 2, 4])}, beta=2
    ),
)
around = smtom.observe(world, ["up"] * 2 + ["right"] * 6 + ["down"] * 2 + ["stop"])
across = smtom.observe(world, ["right"] * 6 + ["stop"])

if __name__ == "__main__":
    for name, seen in (("Round the mud", around), ("Across it", across)):
        joint = seen.joint("cost.mud", "reward.K").pivot_table(
            "probability", "cost.mud", "reward.K"
        )
        prefers = seen.probability(lambda mind: mind["reward.K"] > mind["reward.N"])
        print(f"{name}: P(likes K better) = {prefers:.2f}", joint.round(2), sep="\n")
