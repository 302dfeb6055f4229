"""A search for a hidden exit. From the search alone, where is it, and what did the searcher expect?

One of three niches holds the exit E. A niche is seen only from beside it.
"""

import smtom

world = smtom.grid_world(
    """
    1###2###3
    .........
    ..#.@.#..
    """,
    worlds={"west": {"1": "E"}, "north": {"2": "E"}, "east": {"3": "E"}},
    sight=1,
    policy=smtom.Rational(beta=2),
    beliefs=smtom.SimplexBeliefs(parts=4, doubt=0.1),
)
seen = smtom.observe(world, "up left left left left right right")

if __name__ == "__main__":
    for name, answer in (
        ("The exit is", seen.online("truth")),
        ("It believes", seen.smoothed("belief")),
    ):
        print(name, answer.pivot_table("probability", "value", "step").round(2), sep="\n")
