"""The algorithms behind `Posterior`. Each is a filter over one agent's trips.

The names below are all that other packages may use. The two engines, `fast` and `general`, know
nothing of each other. Import-linter checks both.
"""

from smtom.btom.engines.batches import standard_error
from smtom.btom.engines.chain import Chain, Latents, MindDraws
from smtom.btom.engines.choices import Choices
from smtom.btom.engines.densities import (
    DesireLikelihood,
    Weighing,
    every_mind,
    has_atoms,
    log_joint,
)
from smtom.btom.engines.enumeration import Enumeration
from smtom.btom.engines.evidence import (
    bayes_rule,
    no_mind,
    prefix_evidence,
    route_log_prob,
    trip_evidence,
)
from smtom.btom.engines.known import Forecast, attribute_known, forecasts, last_goals, listed_draws
from smtom.btom.engines.minds import (
    Means,
    Minds,
    PrefixPosterior,
    choice_by_batch,
    condition_on_prefix,
    stacked,
)
from smtom.btom.engines.scope import fast_gap, general_log_density, known_agrees_on
from smtom.btom.engines.selection import ENGINES, choose_engine, has_closed_form

__all__ = [
    "ENGINES",
    "Chain",
    "Choices",
    "DesireLikelihood",
    "Enumeration",
    "Forecast",
    "Latents",
    "Means",
    "MindDraws",
    "Minds",
    "PrefixPosterior",
    "Weighing",
    "attribute_known",
    "bayes_rule",
    "choice_by_batch",
    "choose_engine",
    "condition_on_prefix",
    "every_mind",
    "fast_gap",
    "forecasts",
    "general_log_density",
    "has_atoms",
    "has_closed_form",
    "known_agrees_on",
    "last_goals",
    "listed_draws",
    "log_joint",
    "no_mind",
    "prefix_evidence",
    "route_log_prob",
    "stacked",
    "standard_error",
    "trip_evidence",
]
