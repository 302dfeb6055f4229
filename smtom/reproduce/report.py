"""The finished studies as one report, a summary and LaTeX tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from smtom import files
from smtom.report.page import Section, file_stem, write_report
from smtom.reproduce import tables
from smtom.reproduce.bench import Bench
from smtom.reproduce.figures import draw
from smtom.reproduce.plan import DENSE
from smtom.reproduce.published import CREDIT
from smtom.reproduce.study import Study

_TITLE = "The paper's studies"
_RECIPES = {
    "online": "The networks follow the online recipe, which is our extension. Their numbers show "
    "what that recipe does, and neither confirm nor refute the paper's conclusions.",
    "paper": "The networks follow the paper's recipe.",
}
_PROTOCOLS = {
    "sound": "The protocol is the sound one: contexts are not filtered by labels, prototypes come "
    "from the validation split where there is one, and tests take agents as their units. Published "
    "p-values and intervals are therefore not computed as ours are.",
    "published": "The protocol is the published one, with its flaws.",
}


def summary(rows: pd.DataFrame, studies: Sequence[Study]) -> pd.DataFrame:
    """The studies' headline values as text: published, ours and exact."""
    parts = [_own(rows, study).query(study.headline) for study in studies if study.headline]
    return tables.compact(pd.concat(parts) if parts else rows.iloc[:0])


def write(
    out: Path,
    bench: Bench,
    rows: pd.DataFrame,
    studies: Sequence[Study],
    skipped: Mapping[str, str],
    warning: str,
) -> Path:
    """Write everything for people into a folder, and return the report's path."""
    lines, notes, runs = summary(rows, studies), list(_notes(bench, skipped)), _runs(bench, studies)
    if warning:
        notes.append(warning)
    sections = [
        Section("How to read this", "\n\n".join(notes), tables={"Runs": runs}),
        *(_section(_own(rows, study), study, lines) for study in studies),
        Section("All studies together", data={"Summary": lines, "Results": rows}),
    ]
    latex = {
        f"{file_stem(caption)}.tex": tables.as_latex(table, caption)
        for section in sections[1:]
        for caption, table in section.tables.items()
    }
    for old in out.glob("latex/*.tex"):
        if old.name not in latex and old.read_bytes().startswith(tables.LATEX_MARK.encode()):
            old.unlink()
    for name, content in latex.items():
        files.write(out / "latex" / name, content)
    parts = [f"# {_TITLE}\n", *(f"{note}\n" for note in notes)]
    for study in studies:
        if len(own := lines[lines["study"] == study.name]):
            parts += [
                f"## {study.title}\n\n{study.text}\n",
                tables.as_markdown(tables.trimmed(own)),
            ]
    files.write(out / "summary.md", "\n".join([*parts, "## Runs\n", tables.as_markdown(runs)]))
    subtitle = f"{bench.plan.recipe} recipe, {bench.plan.protocol} protocol"
    answer = _answer(rows, studies)
    return write_report(out, _TITLE, sections, answer=answer, subtitle=subtitle, overwrite=True)


def _answer(rows: pd.DataFrame, studies: Sequence[Study]) -> str:
    """How much was reproduced, and the paper's headline figure if it is among that."""
    published = rows["published_value"].notna().sum()
    answer = f"Studies made: {len(studies)}, with {published:,} values beside published ones."
    headline = rows.query(
        "study == 'goals' and metric == 'top1' and split == 'test_new_agent' and reveal == 0.5"
    )
    headline = headline[headline["model"] == "bdi"]
    if headline.empty:
        return answer
    row = headline.iloc[0]
    known = {
        row["method"]: row["value"],
        "the posterior": row["exact_value"],
        "the paper": row["published_value"],
    }
    parts = [f"{value:.1%} for {name}" for name, value in known.items() if pd.notna(value)]
    return f"With half of a new agent's trip seen, top-1 is {', '.join(parts)}. {answer}"


def _own(rows: pd.DataFrame, study: Study) -> pd.DataFrame:
    return rows[rows["study"] == study.name]


def _section(rows: pd.DataFrame, study: Study, lines: pd.DataFrame) -> Section:
    if rows.empty:
        return Section(study.title, f"{study.text}\n\nNo trip meets this study's conditions.")
    figures, shown = {}, {}
    if len(own := lines[lines["study"] == study.name]):
        shown[f"{study.title}: summary"] = tables.trimmed(own)
    for exhibit in study.exhibits:
        if (chosen := rows.query(exhibit.rows)).empty:
            continue
        if exhibit.form == "table":
            shown[exhibit.caption] = tables.wide(chosen, exhibit.across)
        elif not exhibit.per:
            figures[exhibit.caption] = draw(chosen, exhibit.form, exhibit.across)
        else:
            for values, part in chosen.groupby(list(exhibit.per), sort=False):
                name = exhibit.caption.replace(":", f", {', '.join(map(str, values))}:", 1)
                figures[name] = draw(part, exhibit.form, exhibit.across)
    return Section(study.title, study.text, figures, shown, {f"{study.name} rows": rows})


def _notes(bench: Bench, skipped: Mapping[str, str]) -> Iterator[str]:
    plan = bench.plan
    if plan.tiny:
        yield "This is the tiny preset, a trial of the machinery. Its numbers mean nothing."
    short = "" if plan.run else " A method marked (short) is trained briefly: see Runs."
    yield _RECIPES[plan.recipe] + short
    yield _PROTOCOLS[plan.protocol]
    source = "given" if plan.data else f"simulated, with {plan.agents} agents in each"
    yield f"The map has {len(plan.world.streets):,} nodes. The splits are {source}."
    if bench.has_papers_places:
        yield (
            f"Published values are from {CREDIT}, on the authors' map and splits. Table and figure "
            "numbers are theirs. A model's variants stand beside that model's published value."
        )
    else:
        yield "This world does not have the paper's places, so no published values are shown."
    yield (
        "Exact values are the posterior's. Shares run from 0 to 1, brackets are 95% intervals, and "
        "± is the SD over seeds. A case with no answer is a miss in an accuracy, and is left out "
        "of other means. Where two numbers of cases are given, the second is the posterior's."
    )
    if DENSE not in bench.worlds:
        lacking = "a run trained for it" if plan.run else "the paper's places and catalogue"
        yield f"Skipped the dense regime: it needs {lacking}."
    yield from (f"Skipped {name}: {reason}." for name, reason in skipped.items())


def _runs(bench: Bench, studies: Sequence[Study]) -> pd.DataFrame:
    lines: dict[tuple[str, ...], None] = {}
    for model in (model for study in studies for model in bench.models(study)):
        settings = model.settings
        length = f"{settings.steps:,} steps" if settings.steps else f"{settings.epochs} epochs"
        name = bench.folder(model).resolve().name
        lines[name, model.method, model.regime, length, settings.loss, str(settings.seed)] = None
    columns = ["run", "method", "regime", "training", "belief loss", "seed"]
    return pd.DataFrame(list(lines), columns=columns)
