"""Train what is lacking, make the studies that are not finished, and write the report."""

import hashlib
import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from smtom import files
from smtom.amortized.runs.folders import WEIGHTS, own_log
from smtom.amortized.training.sweep import Job, train_many
from smtom.errors import SmtomError, warn
from smtom.reproduce import beliefs, desires, goals, grading, journeys, minds, report
from smtom.reproduce.bench import Bench, digest
from smtom.reproduce.plan import Model, Plan
from smtom.reproduce.published import published
from smtom.reproduce.rows import KEYS, NUMBERS, Row
from smtom.reproduce.study import Study
from smtom.reproduce.tables import side_by_side
from smtom.stats.bootstrap import few_agents_note
from smtom.workers import SERIAL, Workers

STUDIES = {
    study.name: study
    for study in (
        *(grading.EDITS, goals.GOALS, goals.ABLATIONS, goals.MCNEMAR, goals.TRAINING),
        *(desires.DESIRE, beliefs.BELIEF, minds.DISTRACTORS, minds.SENSITIVITY, minds.REGIMES),
        *(beliefs.CHANNELS, beliefs.DOSE, minds.ROBUSTNESS, journeys.ROLLOUTS, journeys.PLANNED),
    )
}
_PLAN, _FINISHED, _LOCK = "plan.json", "finished", ".lock"
_STEP_SECONDS = {"online": 0.2, "paper": 0.3}  # On one core, with a map of 2,800 nodes.


def reproduce(
    plan: Plan,
    out: Path | str,
    studies: Iterable[str] = (),
    *,
    runs: Path | str | None = None,
    overwrite: bool = False,
    workers: Workers = SERIAL,
    device: str = "cpu",
    progress: bool = False,
) -> pd.DataFrame:
    """Make the named studies, or all, into the folder `out`. The same call resumes.

    Args:
        plan: the world, and the options that fix the numbers.
        studies: the names of the studies, such as "dose". If there are none, all that the plan
            supports.
        runs: the folder in which runs are found or trained; `out`/runs if left out.
        overwrite: make the studies afresh. Runs are never replaced.
        device: where to train: "cpu", "cuda" or "mps".

    Returns:
        A row for each of our values, with the `published_value` and `exact_value` beside it.
        `attrs` has the `report`'s path, the `skipped` studies, and the `summary` as records.
    """
    out = Path(out)
    bench, asked = _prepare(plan, out, studies, runs, workers)
    identity = _identity(bench)
    if not overwrite:
        _require_same(out, identity)
    _check_training_data(bench)
    scored = (split for study in asked for split in bench.cases(study))
    few = few_agents_note({split.name: len(split.log) for split in scored})
    with files.locked(out / _LOCK, out):
        if overwrite:
            for name in STUDIES:
                (out / _FINISHED / f"{name}.json").unlink(missing_ok=True)
        files.write(out / _PLAN, json.dumps(identity, indent=2) + "\n")
        _train(bench, asked, device, progress)
        left = [study for study in asked if _finished(out, bench, study) is None]
        bench.expect(left)
        for number, study in enumerate(left, start=1):
            _say(f"Study {number} of {len(left)}: {study.name}", progress)
            stored = {"runs": _weights(bench, study), "rows": list(study.measure(bench, study))}
            text = json.dumps(stored, default=lambda number: number.item())
            files.write(out / _FINISHED / f"{study.name}.json", text)

        skipped = {name: why for name, study in STUDIES.items() if (why := bench.obstacle(study))}
        found = {study: _finished(out, bench, study) for study in STUDIES.values()}
        made = {study: rows for study, rows in found.items() if rows is not None}
        rows = _table(bench, made)
        _say("Writing the report", progress)
        page = report.write(out, bench, rows, list(made), skipped, few)
    summary = report.summary(rows, asked).to_dict("records")
    rows = rows[rows["study"].isin([study.name for study in asked])].reset_index(drop=True)
    rows.attrs = {"report": str(page), "skipped": skipped, "summary": summary}
    return rows


def estimate(
    plan: Plan, out: Path | str, studies: Iterable[str] = (), *, runs: Path | str | None = None
) -> pd.DataFrame:
    """The runs that `reproduce` would read, with the rough core-`minutes` to train each one.

    Args:
        plan: the world, and the options that fix the numbers.
        out: the folder that `reproduce` would be given. Nothing is written.
        studies: the names of the studies. If there are none, all that the plan supports.
        runs: the folder in which runs are looked for; `out`/runs if left out.
    """
    return _costs(*_prepare(plan, Path(out), studies, runs, SERIAL))


def _prepare(
    plan: Plan, out: Path, names: Iterable[str], runs: Path | str | None, workers: Workers
) -> tuple[Bench, list[Study]]:
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in STUDIES]:
        raise SmtomError(f"There is no study {unknown[0]!r}. Choose from {', '.join(STUDIES)}.")
    bench = Bench(plan, out / "runs" if runs is None else Path(runs), workers)
    obstacles = {name: bench.obstacle(STUDIES[name]) for name in names or STUDIES}
    for name, obstacle in obstacles.items():
        if obstacle and (names or all(obstacles.values())):
            raise SmtomError(f"The study {name!r} cannot be made: {obstacle}.")
    return bench, [study for name, study in STUDIES.items() if obstacles.get(name) == ""]


def _models(bench: Bench, studies: Sequence[Study]) -> list[Model]:
    return list({m.folder: m for study in studies for m in bench.models(study)}.values())


def _costs(bench: Bench, studies: Sequence[Study]) -> pd.DataFrame:
    lines = []
    for model in _models(bench, studies):
        settings, folder = model.settings, bench.folder(model)
        trained, steps = (folder / WEIGHTS).exists(), settings.steps or 0
        if settings.epochs and (train := bench.splits(model.regime).get("train")):
            batch = 64 if settings.model == "goal" else 32
            steps = settings.epochs * math.ceil(len(train.goals) / batch)
        minutes = 0.0 if trained else steps * _STEP_SECONDS[settings.recipe] / 60
        lines.append((str(folder), trained, steps, minutes))
    return pd.DataFrame(lines, columns=["run", "trained", "steps", "minutes"])


def _train(bench: Bench, studies: Sequence[Study], device: str, progress: bool) -> None:
    if bench.plan.run:
        return
    costs = _costs(bench, studies)
    minutes = costs["minutes"].sum()
    time = f"{minutes / 60:.1f} core-hours" if minutes > 120 else f"{minutes:.0f} core-minutes"
    _say(f"Runs to train: {(~costs['trained']).sum()} of {len(costs)}, about {time}", progress)
    jobs = []
    for model in _models(bench, studies):
        data = {name: split.log for name, split in bench.splits(model.regime).items()}
        jobs.append(Job(bench.worlds[model.regime], model.settings, bench.folder(model), data))
    bars = progress and sys.stderr.isatty()
    bench.keep(train_many(jobs, bench.workers, resume=True, device=device, progress=bars))


def _identity(bench: Bench) -> dict[str, Any]:
    """All that the numbers depend on, but for the runs' weights."""
    plan, world = bench.plan, bench.plan.world
    parts = [world.streets.fingerprint, world.places.ids, world.places.categories]
    parts += [str(a.tolist()) for a in (world.places.nodes, world.places.category)]
    if world.places.has_areas or world.places.barriers:
        parts += [world.places.area_digest, json.dumps(world.places.named_barriers())]
    described = [parts, [c.model_dump() for c in world.characters.values()]]
    text = json.dumps([described, [one.settings() for one in world.assumptions.values()]])
    names = ("recipe", "preset", "protocol", "agents", "seeds", "seed", "particles", "chains")
    return {name: getattr(plan, name) for name in names} | {
        "world": hashlib.sha256(text.encode()).hexdigest(),
        "data": digest(split.log for split in bench.splits().values()),
        "run": plan.run and _checksum(plan.run.path),
    }


def _require_same(out: Path, identity: dict[str, Any]) -> None:
    if not (out / _PLAN).is_file():
        if out.is_file() or any(path.name not in ("runs", _LOCK) for path in out.glob("*")):
            files.refuse_existing(out, overwrite=False)
        return
    stored = _read(out / _PLAN)
    if changed := [name for name, value in identity.items() if stored.get(name) != value]:
        raise SmtomError(
            f"{out} was begun with another {', '.join(changed)}. Choose another --out, or pass "
            "--overwrite to make its studies afresh."
        )


def _check_training_data(bench: Bench) -> None:
    run, train = bench.plan.run, bench.splits().get("train")
    if run and train and (run.path / "train.jsonl").is_file():
        goals = [goal for trips, _ in own_log(run.path, "train", run.world) for goal in trips.goals]
        if goals != train.goals.tolist():
            warn(f"{run.path} was trained on other splits, so it has not met the agents of test.")


def _finished(out: Path, bench: Bench, study: Study) -> list[Row] | None:
    """A study's rows, unless it has not been made or one of its runs has changed since."""
    if not (path := out / _FINISHED / f"{study.name}.json").is_file():
        return None
    stored = _read(path)
    return stored.get("rows") if stored.get("runs") == _weights(bench, study) else None


def _weights(bench: Bench, study: Study) -> list[str | None]:
    return [_checksum(bench.folder(model)) for model in bench.models(study)]


def _checksum(run: Path) -> str | None:
    weights = run / WEIGHTS
    return hashlib.sha256(weights.read_bytes()).hexdigest() if weights.is_file() else None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise SmtomError(f"{path} is damaged. Pass --overwrite to start afresh.") from None


def _table(bench: Bench, made: dict[Study, list[Row]]) -> pd.DataFrame:
    words = dict.fromkeys(KEYS[:-1], "")
    records = [words | row | {"study": study.name} for study, own in made.items() for row in own]
    rows = pd.DataFrame(records, columns=["study", *KEYS, *NUMBERS])
    rows = rows.astype(dict.fromkeys(["reveal", *NUMBERS], float))
    return side_by_side(rows, published() if bench.has_papers_places else published().iloc[:0])


def _say(text: str, progress: bool) -> None:
    if progress:
        print(text, file=sys.stderr, flush=True)
