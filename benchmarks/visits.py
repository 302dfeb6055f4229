"""The logit on three public logs of visits. It is fitted to earlier visits, and scored on later.

DATA is geolife or foursquare, with FOLDER the `data` of github.com/xlwang233/LLM-Mob; or
edinburgh, with FOLDER the `data` of github.com/computationalmedia/tour-cikm16. Differences are
paired, and their intervals resample people.
"""

import resource
import time
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

import smtom
from benchmarks.boosting import classifier
from smtom.bdi.logs import held_from
from smtom.btom.engines.choices import blocks
from smtom.cli import options
from smtom.cli.printing import print_table
from smtom.stats.bootstrap import mean_interval

UNSEEN = 1  # In Hong's files, it stands for every place that their training split lacks.
STEMS = {"geolife": "geolife/geolife", "foursquare": "fsq/foursquare"}


class Data(NamedTuple):
    """Visits with the columns `agent`, `place`, `time`, `earlier` and `scored`; and places."""

    visits: pd.DataFrame
    places: pd.DataFrame


def hong(folder: Path, name: str) -> Data:
    """Hong et al.'s splits. The visits that LLM-Mob scored are those with a week's context."""
    splits = ("train", "valid", "test")
    tables = [
        pd.read_csv(folder / f"{STEMS[name]}_{split}.csv").assign(split=split) for split in splits
    ]
    rows = pd.concat(tables, ignore_index=True).rename(
        columns={"user_id": "agent", "location_id": "place"}
    )
    day = rows.start_day + (rows.weekday - rows.start_day) % 7  # Days count from each one's first.
    rows["time"] = pd.Timestamp("2010-01-04") + pd.to_timedelta(1440 * day + rows.start_min, "min")
    rows["time"] += pd.Timedelta(hours=8 * (name == "geolife"))  # From UTC to Beijing's clock.
    rows["earlier"], rows["scored"] = rows.split != "test", False
    for _, own in rows[~rows.earlier].groupby("agent"):
        days = own.start_day.to_numpy()
        context = np.arange(len(days)) - days.searchsorted(days - 7)
        rows.loc[own.index, "scored"] = (days - days[0] >= 7) & (context >= 3)
    places = pd.DataFrame({"id": np.unique(rows.place[rows.place != UNSEEN])})
    if "latitude" in rows:  # The files scale New York's extent to −1 … 1.
        middle = rows[rows.earlier].groupby("place")[["latitude", "longitude"]].median()
        places["lat"] = places.id.map(40.77 + 0.22 * middle.latitude)
        places["lon"] = places.id.map(-73.98 + 0.30 * middle.longitude)
    return Data(rows[["agent", "place", "time", "earlier", "scored"]], places)


def edinburgh(folder: Path) -> Data:
    """Each person's last 30% of moves within an itinerary are scored."""
    rows = pd.read_csv(folder / "traj-Edin.csv").sort_values(
        ["userID", "startTime"], ignore_index=True
    )
    rows = rows.rename(columns={"userID": "agent", "poiID": "place"})
    rows["time"] = pd.to_datetime(rows.startTime, unit="s")
    is_move = rows.trajID == rows.trajID.shift()
    moves = is_move.groupby(rows.agent)
    rows["earlier"] = moves.cumsum() <= moves.transform("sum").map(lambda n: held_from(n, 0.3))
    rows["scored"] = is_move & ~rows.earlier
    places = pd.read_csv(folder / "poi-Edin.csv").set_axis(["id", "category", "lon", "lat"], axis=1)
    return Data(rows[["agent", "place", "time", "earlier", "scored"]], places)


def load(data: str, folder: Path) -> Data:
    """One of the three logs."""
    return edinburgh(folder) if data == "edinburgh" else hong(folder, data)


def posterior(world: smtom.World, log: list) -> pd.DataFrame:
    """For each row of the visits, whether it is in the top 1, 5 and 10, and its log loss."""
    found = smtom.infer(smtom.Posterior(world), log, top=10, surprise=True)
    hits = (found.goal_place == found.true_goal).values.cumsum(axis=1)
    return _scores(hits, found.goal_surprise.values)


def own_counts(visits: pd.DataFrame) -> pd.Series:
    """Whether each visit is to where its agent most often went from there, or else at all."""
    right = np.zeros(len(visits))
    for _, own in visits.sort_values("time", kind="stable").groupby("agent"):
        counts: dict[object, dict[object, int]] = {None: {}}
        last = "nowhere"
        for row, place in own.place.items():
            known = counts.get(last) or counts[None]
            right[row] = place == max(known, key=known.__getitem__, default=None)
            for start in (last, None):
                counts.setdefault(start, {})[place] = counts.get(start, {}).get(place, 0) + 1
            last = place
    return pd.Series(100 * right)


def boosting(world: smtom.World, earlier: list, log: list) -> pd.DataFrame:
    """Gradient boosting on the logit's own features, with counts of other people's visits."""

    def rows(counted: smtom.World, agents: list) -> tuple[np.ndarray, np.ndarray]:
        parts = list(blocks(counted, [trips for trips, _ in agents]))
        features = np.concatenate([part.table.listed for part in parts])
        return features, np.concatenate(
            [part.table.place == part.goal[part.table.trip] for part in parts]
        )

    folds = []
    for fold in range(5):
        others = [trips for n, (trips, _) in enumerate(earlier) if n % 5 != fold]
        folds.append(rows(world.replace(choice=world.choice.counted(others)), earlier[fold::5]))
    model = classifier().fit(*map(np.concatenate, zip(*folds, strict=True)))
    features, went = rows(world, log)
    order = np.concatenate([trips.lines for trips, _ in log]).argsort()
    chance = model.predict_proba(features)[:, 1].reshape(len(order), -1)[order]
    went = went.reshape(chance.shape)[order]
    hits = np.take_along_axis(went, np.argsort(-chance), 1).cumsum(axis=1)
    return _scores(hits, -np.log(chance[went] / chance.sum(1)))


def _scores(hits: np.ndarray, loss: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {f"top-{k}": 100.0 * hits[:, k - 1] for k in (1, 5, 10)} | {"log loss": loss}
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Choice([*STEMS, "edinburgh"]))
@click.argument("folder", type=options.FOLDER)
@click.option("--memory", default=512, help="How many earlier visits are remembered.")
@click.option("--hidden", default=0, help="The width of an MLP on the features.")
@click.option("--days", default=0, help="Also set so many synthetic days beside the real ones.")
def main(data: str, folder: Path, memory: int, hidden: int, days: int) -> None:
    visits, places = load(data, folder)
    world = smtom.world_of_visits(visits, places, elsewhere=data in STEMS, hidden=hidden)
    world = world.replace(choice=world.choice.replace(memory=memory))
    log, earlier = (smtom.read_log(rows, world) for rows in (visits, visits[visits.earlier]))
    world = smtom.fit(world, earlier).world
    scores = {"posterior": posterior(world, log)}
    memory_used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    click.echo(
        f"{len(visits):,} visits to {len(world.places):,} places were read, fitted and scored in "
        f"{time.process_time():.0f} CPU s and {memory_used:.1f} GB."
    )
    others = {"own counts": pd.DataFrame({"top-1": own_counts(visits)})}
    if data == "edinburgh":
        others["boosting"] = boosting(world, list(earlier), log)
        scores["boosting"] = others["boosting"]
    scores |= {f"minus {name}": scores["posterior"] - one for name, one in others.items()}
    shown = [(name, one, visits.scored) for name, one in scores.items()]
    if data in STEMS:
        unseen = visits.place == UNSEEN
        shown.append(("at listed places", scores["posterior"], visits.scored & ~unseen))
        shown.append(("at place 1", scores["posterior"], visits.scored & unseen))
    rows = [["", "visits", *scores["posterior"]]]
    for name, one, kept in shown:
        agents = pd.factorize(visits.agent[kept])[0]
        cells = [_interval(one[column][kept].to_numpy(), agents, column) for column in rows[0][2:]]
        rows.append([name, f"{kept.sum():,}", *cells])
    print_table(rows)
    if days:
        synthetic = smtom.simulate_days(world, days, agents=len(log))
        click.echo(smtom.compare_days(world, synthetic, earlier, days=days).table.round(2))


def _interval(values: np.ndarray, agents: np.ndarray, column: str) -> str:
    if np.isnan(values).all():
        return ""
    digits = 3 if column == "log loss" else 1
    return "{} [{}, {}]".format(*(f"{x:.{digits}f}" for x in mean_interval(values, agents)))


if __name__ == "__main__":
    main()
