"""Sally-Anne: where did Sally think her marble was, and where is it?

The marble is in the basket (1) or the box (2). Sally opens the basket, and walks on to the box.
"""

import smtom

world = smtom.grid_world(
    "1..@..2",
    boxes="12",
    worlds={"in basket": {"1": "M"}, "in box": {"2": "M"}},
    policy=smtom.Rational(beta=3),
    beliefs=smtom.ListedBeliefs(
        beliefs={"thinks basket": {"in basket": 1}, "thinks box": {"in box": 1}}
    ),
)
seen = smtom.observe(world, "left, left, open 1, right, right, right")

if __name__ == "__main__":
    print("What she first believed:", seen.smoothed("listed_belief", 0), sep="\n")
    print("Where it is. Only her turning away tells us:", seen.online("truth", [3, 4]), sep="\n")
    print("What she believed before and after looking:", seen.smoothed("belief", [2, 3]), sep="\n")
    mistaken = seen.probability(lambda mind: mind.first_belief("in basket") > 0.75, step=-1)
    print(f"P(she expected it in the basket) = {mistaken:.2f}")
