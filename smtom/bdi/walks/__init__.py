"""How a mind moves over the map, as the Pyro distributions of the model's trips.

`route` is a planner's way to a goal that is fixed. `replanning` and `policy` decide later.
"""
