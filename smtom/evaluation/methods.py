"""Names that tell the runs and files of a comparison apart."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from smtom.amortized.runs.run import Run
from smtom.errors import SmtomError

REFERENCES = (
    "visit-frequency",
    "markov",
    "own-counts",
    "route-counts",
    "informed",
    "marginals",
    "posterior",
    "oracle",
    "constant",
)
_FACETS: tuple[Callable[[Run], str], ...] = (
    lambda run: run.settings.recipe,
    lambda run: f"version {run.settings.version}",
    lambda run: f"{run.settings.head} head",
    lambda run: f"{encoder} encoder" if (encoder := run.settings.encoder) else "",
    lambda run: f"{run.settings.loss} loss",
    lambda run: (
        f"{steps} steps" if (steps := run.settings.steps) else f"{run.settings.epochs} epochs"
    ),
    lambda run: "sampled goals" if run.settings.sampled_goals else "expected goals",
    lambda run: "tuned" if run.settings.tuned else "not tuned",
    lambda run: f"rate {run.settings.learning_rate}",
    lambda run: f"{run.settings.agents} agents" if run.settings.recipe_class.splits else "",
)


def name_setups(runs: Sequence[Run]) -> list[str]:
    """Each run's model, with the settings that tell it from the others, apart from its seeds."""
    return [_joined(run, _details(run, runs, _FACETS)) for run in runs]


def name_runs(runs: Sequence[Run]) -> dict[str, Run]:
    """Runs by method: the model's name, and in brackets whatever it takes to make that unique."""
    folders = [run.path.resolve() for run in runs]
    if twice := [run for run in runs if folders.count(run.path.resolve()) > 1]:
        raise SmtomError(f"The run {twice[0].path} is given twice. Give it once.")
    facets = (*_FACETS, lambda run: f"seed {run.settings.seed}", lambda run: str(run.path))
    names = (_joined(run, _details(run, runs, facets)) for run in runs)
    return {f"{n} (run)" if n in REFERENCES else n: r for n, r in zip(names, runs, strict=True)}


def name_files(paths: Iterable[Path | str], taken: Iterable[str]) -> dict[str, Path]:
    """Predictions files by method: the file's name without its suffix, if that is free."""
    named: dict[str, Path] = {}
    for path in map(Path, paths):
        if path in named.values():
            raise SmtomError(f"The predictions {path} are given twice. Give them once.")
        free = path.stem not in {*REFERENCES, *taken, *named}
        named[path.stem if free else f"{path.stem} ({path})"] = path
    return named


def _details(run: Run, runs: Sequence[Run], facets: Iterable[Callable[[Run], str]]) -> list[str]:
    alike, details = [other for other in runs if other.name == run.name], []
    for facet in facets:
        same = [other for other in alike if facet(other) == facet(run)]
        if len(same) < len(alike):
            details.append(facet(run))
        alike = same
    return details


def _joined(run: Run, details: list[str]) -> str:
    return f"{run.name} ({', '.join(details)})" if details else run.name
