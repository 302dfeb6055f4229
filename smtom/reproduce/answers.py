"""What one observer says of one split, kept so that every study can read it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from smtom.amortized.runs.run import Run
from smtom.bdi.logs import Trips
from smtom.bdi.observer import Attribution
from smtom.btom.counterfactuals import QUESTIONS, Edit, answer, standing
from smtom.btom.posterior import Posterior
from smtom.evaluation.whatif import read_edited
from smtom.reproduce.cases import Split
from smtom.workers import SERIAL, Workers

QUARTERS = (0.25, 0.5, 0.75, 1.0)
HALF = QUARTERS.index(0.5)
TENTHS = tuple(tenth / 10 for tenth in range(1, 11))
REVEALS = tuple(sorted({*QUARTERS, *TENTHS}))
_CLOSED_WEIGHT = 5.0  # In the paper's loss.
_Edited = tuple[np.ndarray, np.ndarray]  # Goals after edits, and their Monte Carlo error.


@dataclass(frozen=True, eq=False)
class SplitAnswers:
    """An observer's attributions and edited goals for a split. NaN stands for no answer.

    Attributes:
        edits: gives the edits of a family, by its name.
        together: families that are answered in one pass as soon as any is asked for.
        pool: [trip] the only trips that the observer is shown and asked about; all if None.
    """

    observer: Posterior | Run
    split: Split
    edits: Callable[[str], list[Edit]]
    together: Sequence[str] = ()
    pool: np.ndarray | None = None
    workers: Workers = SERIAL
    _families: dict[str, _Edited] = field(default_factory=dict, init=False)

    @property
    def channels(self) -> Sequence[str]:
        """What can be edited."""
        if isinstance(self.observer, Run):
            return self.observer.network.channels()
        return "desire", "belief"

    @property
    def questions(self) -> Sequence[str]:
        """What can be asked."""
        if isinstance(self.observer, Run) and not self.observer.network.has_rule:
            return ["reinterpret"]
        return QUESTIONS

    @cached_property
    def curve(self) -> np.ndarray:
        """[trip, reveal, place] the goal at all of `REVEALS`."""
        return self._joined(part.goal for part in self._attributions)

    @cached_property
    def goal(self) -> np.ndarray:
        """[trip, quarter, place]."""
        return self.curve[:, [REVEALS.index(quarter) for quarter in QUARTERS]]

    @cached_property
    def closed(self) -> np.ndarray:
        """[trip, place] P(closed)."""
        return self._joined(np.asarray(part.closed) for part in self._attributions)

    @property
    def belief(self) -> np.ndarray:
        """[trip, place] b̂ as a network's goal head gets it, with its loss's weighting."""
        assert isinstance(self.observer, Run)
        return 1 - _weighted(self.closed, float(self.observer.network.closed_weight))

    @cached_property
    def flagged(self) -> np.ndarray:
        """[trip, place] 1 − b̂ on the paper's scale, where a half means P(closed) = 1/6."""
        if isinstance(self.observer, Run) and self.observer.settings.loss != "proper":
            return 1 - self.belief
        return _weighted(self.closed, _CLOSED_WEIGHT)

    def goal_at(self, seen: np.ndarray) -> np.ndarray:
        """[trip, cut, place] for prefixes of seen [trip, cut] nodes."""
        return self._joined(part.goal for part in self._attribute(seen))

    def after(self, family: str, question: str = "reinterpret") -> np.ndarray:
        """[edit, trip, quarter, place] the goal after each edit of a family."""
        return self._family(family)[0][:, :, self.questions.index(question)]

    def error(self, family: str, question: str) -> np.ndarray:
        """[edit, trip, quarter] the Monte Carlo error of `after`, in total variation."""
        return self._family(family)[1][:, :, self.questions.index(question)]

    def edited(self, edits: Sequence[Edit]) -> np.ndarray:
        """[edit, trip, quarter, place] the prefix reinterpreted after edits of no family."""
        return self._answer(edits, ["reinterpret"])[0][:, :, 0]

    @cached_property
    def _shown(self) -> list[tuple[np.ndarray, Trips]]:
        """Each agent's rows and trips, of those in the pool."""
        pool = np.ones(len(self.split.goals), bool) if self.pool is None else self.pool
        return [
            (rows[kept], trips.select(kept))
            for (trips, _), rows in zip(self.split.log, self.split.rows, strict=True)
            if len(kept := np.flatnonzero(pool[rows]))
        ]

    @cached_property
    def _attributions(self) -> list[Attribution]:
        return self._attribute(self.split.seen(REVEALS))

    def _attribute(self, seen: np.ndarray) -> list[Attribution]:
        tasks = ((trips, seen[rows]) for rows, trips in self._shown)
        return list(self.workers.map(self.observer, tasks))

    def _family(self, family: str) -> _Edited:
        if family not in self._families:
            asked = {name: self.edits(name) for name in (*self.together, family)}
            owner = np.repeat(list(asked), [len(edits) for edits in asked.values()])
            edits = [edit for own in asked.values() for edit in own]
            after, error = self._answer(edits, self.questions)
            for name in asked:
                self._families[name] = after[owner == name], error[owner == name]
        return self._families[family]

    def _answer(self, edits: Sequence[Edit], questions: Sequence[str]) -> _Edited:
        """The goals [edit, trip, question, quarter, place], and their errors."""
        tasks = (
            (trips, [edit.select(rows) for edit in edits], questions) for rows, trips in self._shown
        )
        after, error = zip(*self.workers.map(partial(_edited, self.observer), tasks), strict=True)
        return self._joined(after).swapaxes(0, 1), self._joined(error).swapaxes(0, 1)

    def _joined(self, by_agent: Iterable[np.ndarray]) -> np.ndarray:
        values = np.concatenate(list(by_agent))
        joined = np.full((len(self.split.goals), *values.shape[1:]), np.nan)
        joined[np.concatenate([rows for rows, _ in self._shown])] = values
        return joined


def _edited(
    observer: Posterior | Run, trips: Trips, edits: Sequence[Edit], questions: Sequence[str]
) -> _Edited:
    """One agent's goals [trip, edit, question, quarter, place], and their errors."""
    seen = trips.seen(QUARTERS)
    if isinstance(observer, Posterior):
        exact = answer(observer, trips, seen, edits, questions)
        return exact.after, exact.error
    reading, nodes = observer.read(trips, seen, seed=observer.seed), standing(trips, seen)
    goals = [[read_edited(reading, nodes, edit, asked) for asked in questions] for edit in edits]
    after = np.moveaxis(np.array(goals), 2, 0)
    return after, np.zeros(after.shape[:-1])


def _weighted(closed: np.ndarray, weight: float) -> np.ndarray:
    """The P(closed) that a loss aims at if it weights closed places so many times."""
    return weight * closed / (1 + (weight - 1) * closed)
