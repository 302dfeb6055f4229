"""A log in a few flat arrays, from which each agent is made when it is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from smtom.bdi.gaps import Gaps
from smtom.bdi.logs import Agent, Labels, Trips

_COLUMNS = "agent", "number", "line", "spell", "goal", "begin", "end", "desire", "belief", "truth"
ROW = np.dtype([(name, np.int64) for name in _COLUMNS])


@dataclass(frozen=True, eq=False, repr=False)
class PackedLog(Sequence[Agent]):
    """A `Log` that costs four bytes a node and about a hundred a trip.

    Attributes:
        names: each agent's id, character and traits, by its rows' `agent`.
        rows: [trip] `ROW`s, agent by agent. A path is `nodes[begin:end]`, and its desire, belief
            and truth are each a row of `vectors`, or -1.
        bounds: [agent + 1] the row at which each agent begins.
        vectors: [row, thing] the distinct desires, beliefs and truths.
        covariates: [trip] for each name, with NaN where a trip has none.
        numbered_by: as in `Trips`.
        gaps: the same, for each `agent` that has any.
    """

    source: str
    names: Sequence[tuple[str | int, str | None, Mapping[str, np.ndarray]]]
    rows: np.ndarray
    bounds: np.ndarray
    nodes: np.ndarray
    vectors: Mapping[str, np.ndarray]
    covariates: Mapping[str, np.ndarray]
    numbered_by: str
    gaps: Mapping[int, Mapping[int, Gaps]]

    def __repr__(self) -> str:
        return f"Log(agents={len(self)}, trips={len(self.rows)})"

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @overload
    def __getitem__(self, index: int) -> Agent: ...
    @overload
    def __getitem__(self, index: slice) -> list[Agent]: ...
    def __getitem__(self, index: int | slice) -> Agent | list[Agent]:
        if isinstance(index, slice):
            return [self[agent] for agent in range(len(self))[index]]
        agent = range(len(self))[index]
        span = slice(self.bounds[agent], self.bounds[agent + 1])
        rows = self.rows[span]
        name, character, traits = self.names[rows["agent"][0]]
        nodes = self.nodes
        paths = [nodes[begin:end].copy() for begin, end in rows[["begin", "end"]].tolist()]
        opens = np.append(True, rows["spell"][1:] != rows["spell"][:-1])
        goals, numbers, lines = (rows[column].copy() for column in ("goal", "number", "line"))
        desire, belief, truth = (
            self.vectors[column][rows[column]] if rows[column].min() >= 0 else None
            for column in ("desire", "belief", "truth")
        )
        covariates = {
            field: values[span].copy()
            for field, values in self.covariates.items()
            if not np.isnan(values[span]).any()
        }
        trips = Trips(
            name,
            paths,
            goals,
            opens,
            numbers,
            lines,
            self.source,
            covariates,
            truth,
            self.numbered_by,
            self.gaps.get(int(rows["agent"][0]), {}),
        )
        return Agent(trips, Labels(desire, belief, character, traits))
