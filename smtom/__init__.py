"""Machine theory of mind from trajectories.

The names listed here are the public interface. Each is imported when first used, so that the
command line can answer `--help` without loading torch.
"""

from importlib import import_module
from typing import Any

_PUBLIC = {
    "errors": "SmtomError SmtomWarning ImpossibleTripError UnsupportedError",
    "bdi.world": "World Character",
    "bdi.worldfile": "load_world save_world",
    "bdi.model": "model",
    "bdi.splits": "simulate",
    "bdi.logfile": "read_log write_log",
    "bdi.options": "Options",
    "bdi.assumptions": "parameter",
    "bdi.beliefs": "Beliefs Catalogue IndependentClosures",
    "bdi.starts": "Start HomeStart NodeStart",
    "bdi.choice": "ChoiceRule WithinCategory DistanceCost Proportional",
    "bdi.route_planners": "RoutePlanner KShortest",
    "bdi.step_planners": "StepPlanner Stepwise",
    "bdi.moments": "Moment UniformMoment LiveMoment",
    "btom.posterior": "Posterior",
    "amortized.settings": "Settings",
    "amortized.training": "train",
    "amortized.runs": "Run load_run",
    "amortized.networks": "Network BDIBottleneck",
    "amortized.encoders": "Encoders",
    "studies.datasets": "load_splits write_splits",
    "studies.bound": "btom_bound score_run",
    "studies.inference": "infer",
    "studies.fitting": "fit",
    "studies.predictive": "compare_worlds log_predictive",
    "studies.checking": "check",
    "studies.sweep": "Job train_many",
    "studies.comparison": "compare Comparison",
    "studies.floor": "bottleneck_floor",
    "studies.draws": "posterior_draws write_draws convergence",
    "studies.report.comparison": "report_comparison",
    "studies.report.exact": "report_bound report_inference",
    "studies.whatif": "whatif",
    "studies.whatif_report": "write_whatif",
    "studies.reproduce.plan": "Plan",
    "studies.reproduce.runner": "reproduce estimate",
    "studies.world_init": "init_world",
    "studies.world_check": "check_world",
    "studies.world_show": "show_world",
    "studies.plugins": "load_plugin",
    "studies.workers": "Workers",
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'smtom' has no attribute {name!r}")
    return getattr(import_module(f"smtom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
