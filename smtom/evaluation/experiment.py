"""Stimuli shown to some models, and the models' answers held against people's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from smtom.bdi.world import ROLES, World
from smtom.btom.stimulus.observed import Observed
from smtom.btom.stimulus.observing import observe
from smtom.errors import SmtomError
from smtom.io.ratings import item_key, read_ratings
from smtom.io.tables import Source
from smtom.stats.agreement import correlation, correlation_interval, moments, noise_ceiling

Model = Mapping[str, Any]
_VARIANT, _QUESTION = "variant", "question"


@dataclass(frozen=True, eq=False)
class Stimulus:
    """One path in one layout.

    Attributes:
        world: a world with a task. Stimuli that share one also share its solutions.
        path: the agent's actions, cells or states, as `observe` takes them.
        truth: the name of the true possible world, if people were shown it.
        view: the name of the true possible world, if people were shown only what the agent sees
            there.
        steps: the steps of the path after which people were asked. -1 is the last.
        group: any label. Stimuli with the same one are held out together.
        notes: anything else that your own `ask` function needs to know of this stimulus.
    """

    world: World
    path: Any
    truth: str | None = None
    view: str | None = None
    steps: Sequence[int] = (-1,)
    group: Any = None
    notes: Any = None

    def observe(self, **settings: Any) -> Observed:
        """What `observe` makes of it.

        Args:
            settings: any of `Rational`'s, and any parts of the world to replace, such as `beliefs`.
        """
        parts = {role: settings.pop(role) for role in ROLES if role in settings}
        world = self.world.replace(**parts) if parts else self.world
        return observe(world, self.path, truth=self.truth, view=self.view, **settings)


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """How well each model of an experiment predicts people's mean ratings.

    Attributes:
        scores: a row for each model and question: Pearson's `r`, the `low` and `high` ends of its
            95% interval over stimuli, the `ceiling` that the raters' agreement sets, and how many
            `ratings` there are. With fewer than five stimuli there is no interval.
        table: each mean `rating`, beside the `prediction` of each model and its settings. Those
            were chosen without the stimulus's group.
        settings: for each model, the settings that do best on all stimuli, for use on new ones. A
            `variant` is a position in the model's list.
    """

    scores: pd.DataFrame
    table: pd.DataFrame
    settings: dict[str, dict[str, Any]]

    def __repr__(self) -> str:
        return self.scores.round(3).to_string(index=False)


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """Some stimuli, a question about each, and the models that answer it.

    Attributes:
        stimuli: a dictionary that gives each `Stimulus` a name.
        ask: a name that `Observed.online` takes, which is asked at each stimulus's `steps`. Or a
            function of the `Observed` and the `Stimulus`. That returns a data frame like
            `online`'s, with any columns that say what is rated and a `probability` or
            `prediction`; or a dictionary of what `probability` and `mean` return. Ratings on
            different scales are told apart by a column `question`, or a dictionary for each
            question, and are scored apart.
        models: by name, the settings that each gives to `observe`, and any parts of the world
            that it replaces, such as `beliefs`. A setting with several values is chosen by `fit`.
            So is a `variant`, where a model is a list of such dictionaries.
    """

    stimuli: Mapping[Any, Stimulus]
    ask: str | Callable[[Observed, Stimulus], Any] = "intention"
    models: Mapping[str, Model | Sequence[Model]] = field(default_factory=lambda: {"model": {}})

    def __post_init__(self) -> None:
        given = self.stimuli.values() if isinstance(self.stimuli, Mapping) else ()
        if not (given and all(isinstance(one, Stimulus) for one in given) and self.models):
            raise SmtomError('Give a model, and stimuli as {"a": Stimulus(world, path)}.')

    def __repr__(self) -> str:
        return f"Experiment({len(self.stimuli)} stimuli, models={list(self.models)})"

    def predictions(self) -> pd.DataFrame:
        """A table of every model's answer about every stimulus.

        Its columns are `model`, the settings that vary, `stimulus`, those that say what is rated,
        and `prediction`.
        """
        each = [table.assign(model=name) for name, (table, _) in self._answers.items()]
        varied = dict.fromkeys(name for _, names in self._answers.values() for name in names)
        return pd.concat(each, ignore_index=True)[["model", *varied, *self._keys, "prediction"]]

    def fit(self, ratings: Source, *, seed: int = 0) -> Agreement:
        """Score each model on stimuli that had no part in choosing its settings.

        Each group is predicted with the settings that have the highest r on all the others, summed
        over the questions. A model without a choice is just scored.

        Args:
            ratings: a data frame or a CSV file, with `stimulus`, the columns that say what is
                rated, and `rating`. With a row for each `rater`, the ceiling is given too.
            seed: fixes the bootstrap, and the random halving of raters that gives the ceiling.
        """
        items = self._items
        rows = read_ratings(ratings, self._keys, set(items.item))
        rated = items.merge(rows.groupby("item").rating.mean().reset_index())
        groups = {n: n if s.group is None else ("group", s.group) for n, s in self.stimuli.items()}
        group = pd.factorize(pd.Series([groups[name] for name in rated.stimulus]))[0]
        tables, best = [], {}
        for model in self.models:
            settings, predicted = self._by_setting(model, rated.item)
            chosen, overall = _choose(model, predicted, rated, group)
            table = rated.drop(columns="item").assign(prediction=predicted[chosen, rated.index])
            tables.append(
                table.join(settings.iloc[chosen].reset_index(drop=True)).assign(model=model)
            )
            best[model] = settings.iloc[overall].dropna().to_dict()
            if _VARIANT in best[model]:
                best[model][_VARIANT] = int(best[model][_VARIANT])
        table = pd.concat(tables, ignore_index=True)
        table = table[["model", *table.columns.drop("model")]]
        return Agreement(pd.DataFrame(_scores(table, rated, rows, seed)), table, best)

    def telling(self, first: str, second: str) -> pd.DataFrame:
        """The stimuli, beginning with those that best tell two models apart.

        Their `difference` is the root mean square of that between the predictions. Where settings
        vary, it is the least over all of them, so that no setting can hide it.

        Args:
            first: the name of one of the `models`.
            second: the name of the model to tell it from.
        """
        if unknown := [name for name in (first, second) if name not in self.models]:
            raise SmtomError(f"There is no model {unknown[0]!r}. There are {list(self.models)}.")
        ours, theirs = (self._by_setting(name, self._items.item)[1] for name in (first, second))
        found = {
            name: np.sqrt(np.nanmin(((ours[:, None, own] - theirs[:, own]) ** 2).mean(-1)))
            for name, own in self._items.groupby("stimulus", sort=False).indices.items()
        }
        ranked = pd.Series(found, name="difference").sort_values(ascending=False, kind="stable")
        return ranked.rename_axis("stimulus").reset_index()

    @cached_property
    def _answers(self) -> dict[str, tuple[pd.DataFrame, list[str]]]:
        """Each model's predictions, and their columns that are settings."""
        found = {}
        for name, model in self.models.items():
            variants = [model] if isinstance(model, Mapping) else list(model)
            tables, varied = [], [_VARIANT] if len(variants) > 1 else []
            for number, variant in enumerate(variants):
                for table, grid in self._answered(name, variant):
                    tables.append(table.assign(variant=number) if len(variants) > 1 else table)
                    varied += [setting for setting in grid if setting not in varied]
            found[name] = pd.concat(tables, ignore_index=True), varied
        return found

    def _answered(self, name: str, model: Model) -> Iterator[tuple[pd.DataFrame, list[str]]]:
        for label, stimulus in self.stimuli.items():
            try:
                seen = stimulus.observe(**model)
                if isinstance(self.ask, str):
                    answer = seen.online(self.ask, stimulus.steps)
                else:
                    answer = self.ask(seen, stimulus)
            except SmtomError as error:
                raise type(error)(f"Stimulus {label}, model {name}: {error}") from error
            table = _as_table(answer)
            table.insert(0, "stimulus", pd.Series([label] * len(table), table.index))
            yield table, seen.varied

    @cached_property
    def _keys(self) -> list[str]:
        """The columns that say what is rated."""
        table, varied = next(iter(self._answers.values()))
        return [column for column in table if column not in (*varied, "prediction")]

    def _item_of(self, table: pd.DataFrame) -> list[tuple[str, ...]]:
        rows = list(table[self._keys].itertuples(index=False, name=None))
        keys = {row: item_key(row) for row in set(rows)}
        return [keys[row] for row in rows]

    @cached_property
    def _items(self) -> pd.DataFrame:
        """All that is predicted, once each."""
        tables = [table[self._keys] for table, _ in self._answers.values()]
        items = pd.concat(tables).drop_duplicates(ignore_index=True)
        return items.assign(item=self._item_of(items))

    def _by_setting(self, model: str, items: pd.Series) -> tuple[pd.DataFrame, np.ndarray]:
        """A model's settings [setting], and [setting, item] its predictions; NaN if it has none."""
        table, varied = self._answers[model]
        setting = np.zeros(len(table), int)
        if varied:
            setting = table.groupby(varied, sort=False, dropna=False).ngroup().to_numpy()
        numbers = {item: number for number, item in enumerate(items)}
        item = np.array([numbers.get(key, -1) for key in self._item_of(table)])
        if pd.DataFrame({"setting": setting, "item": item})[item >= 0].duplicated().any():
            raise SmtomError(
                f"The model {model} gives several answers for the same {', '.join(self._keys)}. "
                "Let `ask` keep the columns that tell them apart, those of settings included."
            )
        predicted = np.full((setting.max() + 1, len(items) + 1), np.nan)
        predicted[setting, item] = table.prediction
        first = np.unique(setting, return_index=True)[1]
        return table[varied].iloc[first].reset_index(drop=True), predicted[:, :-1]


def _as_table(answer: Any) -> pd.DataFrame:
    if isinstance(answer, Mapping) and any(isinstance(own, Mapping) for own in answer.values()):
        each = [_as_table(own).assign(question=question) for question, own in answer.items()]
        return pd.concat(each, ignore_index=True)
    if isinstance(answer, Mapping):
        each = [
            own.rename("prediction").reset_index().assign(value=[value] * len(own))
            if isinstance(own, pd.Series)
            else pd.DataFrame({"value": [value], "prediction": [own]})
            for value, own in answer.items()
        ]
        return pd.concat(each, ignore_index=True)
    if isinstance(answer, pd.DataFrame) and {"prediction", "probability"} & set(answer):
        if "prediction" in answer:
            return answer.drop(columns="probability", errors="ignore")
        return answer.rename(columns={"probability": "prediction"})
    raise SmtomError(
        "`ask` must return a data frame with a column `probability` or `prediction`, or a "
        'dictionary such as {"wants A": seen.probability(...)}.'
    )


def _questions(table: pd.DataFrame) -> dict[Any, np.ndarray]:
    """The rows of each question."""
    if _QUESTION not in table:
        return {None: np.arange(len(table))}
    return table.groupby(_QUESTION, sort=False).indices


def _choose(
    model: str, predicted: np.ndarray, rated: pd.DataFrame, group: np.ndarray
) -> tuple[np.ndarray, int]:
    """[item] the best setting without each item's group, and the best on all."""
    usable = np.flatnonzero(~np.isnan(predicted).any(1))
    if not len(usable):
        stimulus = rated.stimulus[np.isnan(predicted).any(0).argmax()]
        raise SmtomError(f"The model {model} does not predict all that is rated of {stimulus}.")
    if len(usable) > 1 and group.max() == 0:
        raise SmtomError("Choosing settings takes two groups of stimuli, so that one is held out.")
    kept = np.vstack([group != np.arange(group.max() + 1)[:, None], group >= 0])  # [fold, item]
    total = np.zeros((len(usable), len(kept)))
    for own in _questions(rated).values():
        each = moments(predicted[usable][:, own], rated.rating.to_numpy()[own])
        total += np.nan_to_num(correlation(kept[:, own] @ each), nan=-1.0)
    best = usable[total.argmax(0)]
    return best[group], int(best[-1])


def _scores(
    table: pd.DataFrame, rated: pd.DataFrame, rows: pd.DataFrame, seed: int
) -> Iterator[dict[str, Any]]:
    stimulus, ceilings = pd.factorize(rated.stimulus)[0], {}
    for question, own in _questions(rated).items():
        by_rater = rows[rows.item.isin(set(rated.item[own]))].groupby(["rater", "item"]).rating
        ceilings[question] = noise_ceiling(by_rater.mean().unstack().to_numpy(), seed)
    for model, all_own in table.groupby("model", sort=False):
        for question, own in _questions(rated).items():
            x, y = all_own.prediction.to_numpy()[own], all_own.rating.to_numpy()[own]
            r, low, high = correlation_interval(x, y, stimulus[own], seed)
            named = {"model": model} | ({} if question is None else {_QUESTION: question})
            scores = {"r": r, "low": low, "high": high, "ceiling": ceilings[question]}
            yield named | scores | {"ratings": len(own)}
