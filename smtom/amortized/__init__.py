"""Inference networks: their wiring, guide, recipes, training and run folders.

It never imports `smtom.btom`, so that no network can read the posterior that it is judged by.
"""

# Each recipe registers itself.
from .recipes import online, paper  # noqa: F401
from .runs.earlier import first_recipe  # noqa: F401
from .worlds import recipe  # noqa: F401
