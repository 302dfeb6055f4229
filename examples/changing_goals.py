"""Goals that change, as in Baker, Saxe and Tenenbaum (2009).

A walker heads for A, and then turns to B. Online, an observer follows the turn. In hindsight, one
who allows for changes still says that it first wanted A. One who does not, takes that back.
"""

import smtom

world = smtom.grid_world(
    """
    A.......B
    ....#....
    ....#....
    .........
    ....@....
    """,
    moves=8,
    policy=smtom.Rational(beta=1.5),
)
path = "up-left up-left up-left up-right right right right right"
seen = smtom.observe(world, path, switch_rate=[0, 0.1])

if __name__ == "__main__":
    for name, answer in (("Online", seen.online), ("In hindsight", seen.smoothed)):
        for_a = answer("intention").query("value == 'A'")
        table = for_a.pivot_table("probability", "switch_rate", "step").round(2)
        print(f"{name}, P(it wants A):", table, sep="\n")
