"""The replaceable parts of a world: a base class for each role, and its built-in kinds.

Each gives probabilities and declares what it reads. Only the model draws from them.
"""

# Every built-in kind takes its name before a user's class can.
from smtom.bdi.assumptions import (  # noqa: F401
    beliefs,
    choice,
    desires,
    direct,
    habits,
    learned_routes,
    moments,
    route_planners,
    schedules,
    sight,
    starts,
    step_planners,
)
from smtom.bdi.assumptions.logit import rule  # noqa: F401
