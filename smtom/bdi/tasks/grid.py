"""The usual tasks, drawn as text."""

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import shapely
from pydantic import Field, NonNegativeFloat, model_validator

from smtom.bdi.maps.streets import MOST_NODES
from smtom.bdi.tasks.task import Cell, Task
from smtom.errors import SmtomError

FLOOR, WALL, START = ".#@"
_STRAIGHT = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_DIAGONAL = {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1)}
_Cell = tuple[int, int]
_World = Mapping[str, str] | None


class GridState(NamedTuple):
    """Where an agent is on a `Grid`, and what it has done there."""

    cell: _Cell
    held: tuple[str, ...] = ()  # The marks of the things that it carries, sorted.
    taken: tuple[_Cell, ...] = ()  # The cells that things were taken from, sorted.
    opened: tuple[_Cell, ...] = ()  # Those of the open doors and boxes, sorted.


class Grid(Task):
    """A task on a grid, with terrain, things to pick up, keys and doors, and boxes.

    Its actions are "up", "down", "left" and "right", perhaps "up-left" and the like and "stay",
    "take k" on the cell of a thing k, "unlock left" beside a door, and "open 1" beside or on a box
    1. Each has the feature "step", which is its length, but for "stay", which has "stay". A move
    also has the terrain that it enters, and taking a thing has its mark.
    """

    kind = "grid"

    rows: list[str] = Field(
        description="A mark for each cell: . is floor, # a wall, @ a start, and a letter a goal "
        "unless it has another use. Without @, trips start on any floor. Spaces are ignored."
    )
    moves: Literal[4, 8] = Field(
        default=4, description="With 8 there are diagonals, which cannot cut a corner."
    )
    stay: bool = Field(default=False, description="Whether staying put is an action.")
    terrain: dict[str, str] = Field(
        default={}, description='The feature of each mark of terrain, as in {"~": "mud"}.'
    )
    things: str = Field(default="", description="The marks of what can be picked up.")
    keys: dict[str, str] = Field(
        default={},
        description='The door that each key unlocks, as in {"k": "D"}. That uses the key up.',
    )
    boxes: str = Field(
        default="", description="The marks of boxes, whose contents are seen once they are open."
    )
    worlds: dict[str, dict[str, str]] = Field(
        default={},
        description='What some marks stand for in each possible world, as in {"left": {"1": "k"}, '
        '"shut": {"2": "#"}}. Where a world leaves a mark out, there is floor.',
    )
    sight: NonNegativeFloat | None = Field(
        default=None,
        description="From how many cells away those marks are seen, but for boxes, unless a wall "
        "is in the way. Without it, from any distance.",
    )
    goals: str | None = Field(
        default=None,
        description="The marks of the goals, in order. By default, all letters and things that "
        "have no other use. Taking a thing that is a goal ends the trip.",
    )

    @model_validator(mode="before")
    @classmethod
    def _without_spaces(cls, settings: dict[str, Any]) -> dict[str, Any]:
        rows = settings.get("rows")
        is_text = isinstance(rows, str | list | tuple) and all(isinstance(row, str) for row in rows)
        return settings | {"rows": grid_rows(rows)} if is_text else settings  # type: ignore[arg-type]

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        uses = {
            "terrain": list(self.terrain),
            "things": self.things,
            "keys": list(self.keys),
            "doors": self._doors,
            "worlds and boxes": self._hidden,
            "floor, walls and starts": FLOOR + WALL + START,
        }
        used: dict[str, str] = {}
        for use, marks in uses.items():
            for mark in marks:
                if len(mark) != 1 or used.setdefault(mark, use) != use:
                    both = f"is among both the {used.get(mark)} and the {use}"
                    problem = both if len(mark) == 1 else "is no single character"
                    raise SmtomError(f"The mark {mark!r} {problem}. Choose another.")
        drawn = set(self._marks.values())
        if odd := [m for m in drawn | self._contents if m not in used and not _is_letter(m)]:
            raise SmtomError(
                f"The grid has {min(odd)!r}, which is no letter. Say what it is, under `terrain`, "
                "`things`, `keys`, `boxes` or `worlds`."
            )
        if absent := (self._hidden - drawn) | (set(self._goals) - drawn - self._contents):
            raise SmtomError(f"The mark {min(absent)!r} is nowhere on the grid.")
        if clash := [mark for mark in self._goals if used.get(mark, "things") != "things"]:
            raise SmtomError(f"The goal {clash[0]!r} is among the {used[clash[0]]} too.")
        if not self._starts:
            raise SmtomError("The grid has nowhere to start. Draw a start with @.")

    @cached_property
    def _marks(self) -> dict[_Cell, str]:
        return {(r, c): mark for r, row in enumerate(self.rows) for c, mark in enumerate(row)}

    @cached_property
    def _doors(self) -> frozenset[str]:
        return frozenset(self.keys.values())

    @cached_property
    def _hidden(self) -> frozenset[str]:
        """The marks that stand for something else in each world."""
        return frozenset(self.boxes).union(*self.worlds.values())

    @cached_property
    def _contents(self) -> frozenset[str]:
        return frozenset(mark for world in self.worlds.values() for mark in world.values())

    @cached_property
    def _goals(self) -> tuple[str, ...]:
        if self.goals is not None:
            return tuple(dict.fromkeys("".join(self.goals.split())))
        marks = {*self._marks.values(), *self._contents}
        marks -= {*self.terrain, *self.keys, *self._doors, *self._hidden}
        return tuple(sorted(mark for mark in marks if _is_letter(mark) or mark in self.things))

    @cached_property
    def _things(self) -> frozenset[str]:
        """A goal whose cell depends on the world is a thing, so that a state can show it taken."""
        return frozenset({*self.things, *self.keys, *self._contents.intersection(self._goals)})

    @cached_property
    def _starts(self) -> list[_Cell]:
        marked = [cell for cell, mark in self._marks.items() if mark == START]
        return marked or [c for c, mark in self._marks.items() if mark in (FLOOR, *self.terrain)]

    @cached_property
    def _ways(self) -> dict[_Cell, list[tuple[str, _Cell, tuple[_Cell, ...]]]]:
        """Each cell's moves past fixed walls: a name, a target, and the cells that may block it."""
        floor = {cell for cell, mark in self._marks.items() if mark != WALL}
        unsure = {c for c in floor if self._marks[c] in self._doors | self._hidden}
        ways: dict[_Cell, list] = {cell: [] for cell in floor}
        for name, (down, right) in (_STRAIGHT | (_DIAGONAL if self.moves == 8 else {})).items():
            for row, column in floor:
                target = row + down, column + right
                passed = {target, (row + down, column), (row, column + right)} - {(row, column)}
                if passed <= floor:
                    ways[row, column].append((name, target, tuple(passed & unsure)))
        return ways

    @cached_property
    def _in_sight(self) -> dict[_Cell, list[_Cell]]:
        """The cells that differ between worlds and are seen from each cell, but for boxes."""
        spots = [c for c, mark in self._marks.items() if mark in self._hidden - set(self.boxes)]
        walls = [cell for cell, mark in self._marks.items() if mark == WALL]
        tree = shapely.STRtree([shapely.box(r - 0.5, c - 0.5, r + 0.5, c + 0.5) for r, c in walls])
        farthest = math.inf if self.sight is None else self.sight + 1e-9

        def sees(cell: _Cell, spot: _Cell) -> bool:
            if cell == spot or math.dist(cell, spot) > farthest:
                return cell == spot
            return not len(tree.query(shapely.LineString([cell, spot]), predicate="intersects"))

        return {cell: [spot for spot in spots if sees(cell, spot)] for cell in self._ways}

    def _at(self, cell: _Cell, world: _World) -> str:
        """What a cell has at first."""
        mark = self._marks[cell]
        return (world or {}).get(mark, FLOOR) if mark in self._hidden else mark

    def _is_shut(self, cell: _Cell, state: GridState, world: _World) -> bool:
        mark = self._at(cell, world)
        return mark == WALL or (mark in self._doors and cell not in state.opened)

    def start(self) -> dict[GridState, float]:
        return {GridState(cell): 1 / len(self._starts) for cell in self._starts}

    def actions(self, state: GridState, world: _World) -> dict[str, GridState]:
        cell, held, taken, opened = state
        if held and self._held_goal(state):
            return {}
        found = {"stay": state} if self.stay else {}
        boxes = [cell] if self.boxes else []
        for name, target, unsure in self._ways[cell]:
            if not (unsure and any(self._is_shut(one, state, world) for one in unsure)):
                found[name] = GridState(target, held, taken, opened)
            if unsure and name in _STRAIGHT and target not in opened:
                boxes.append(target)
                door = self._at(target, world)
                if (key := next((k for k in held if self.keys.get(k) == door), None)) is not None:
                    left = (*held[: held.index(key)], *held[held.index(key) + 1 :])
                    found[f"unlock {name}"] = GridState(cell, left, taken, _with(opened, target))
        for box in boxes:
            if self._marks[box] in self.boxes and box not in opened:
                found[f"open {self._marks[box]}"] = GridState(cell, held, taken, _with(opened, box))
        is_shown = self._marks[cell] not in self.boxes or cell in opened
        if (thing := self._at(cell, world)) in self._things and is_shown and cell not in taken:
            found[f"take {thing}"] = GridState(cell, _with(held, thing), _with(taken, cell), opened)
        return found

    def features(
        self, state: GridState, action: str, outcome: GridState, world: _World
    ) -> dict[str, float]:
        if outcome.cell != state.cell:
            length = math.sqrt(2) if action in _DIAGONAL else 1.0
            if self.terrain and (ground := self.terrain.get(self._at(outcome.cell, world))):
                return {"step": length, ground: length}
            return {"step": length}
        if action.startswith("take") and action[-1] not in self._goals:
            return {"step": 1.0, action[-1]: 1.0}
        return {"stay": 1.0} if action == "stay" else {"step": 1.0}

    def _held_goal(self, state: GridState) -> str | None:
        return next((thing for thing in state.held if thing in self._goals), None)

    def goal(self, state: GridState) -> str | None:
        mark = self._marks[state.cell]
        stands_on = mark if mark in self._goals and mark not in self._things else None
        return self._held_goal(state) or stands_on

    def goal_names(self) -> Sequence[str]:
        return self._goals

    def possible_worlds(self) -> Mapping[str, Any]:
        return self.worlds

    def seen(self, state: GridState, world: _World) -> Hashable:
        if not self.worlds:
            return None
        return tuple(
            [self._at(cell, world) for cell in (*self._in_sight[state.cell], *state.opened)]
        )

    def position(self, state: GridState) -> Cell:
        return state.cell

    def name(self, state: GridState) -> str:
        # Where a cell has several states, none has the cell's own name.
        parts = [f"at {state.cell}" if self._things or self.boxes else str(state.cell)]
        parts += [f"holds {''.join(state.held)}"] if state.held else []
        for word, cells in (("took", state.taken), ("opened", state.opened)):
            parts += [f"{word} {'+'.join(f'{r}:{c}' for r, c in cells)}"] if cells else []
        return " ".join(parts)

    def relaxed(self) -> "Grid":
        if not self.keys:
            return self
        gone = str.maketrans(dict.fromkeys([*self.keys, *self._doors], FLOOR))
        worlds = {n: {m: c.translate(gone) for m, c in w.items()} for n, w in self.worlds.items()}
        return self.replace(rows=[row.translate(gone) for row in self.rows], keys={}, worlds=worlds)

    def picture(self, state: GridState, world: _World) -> dict[Cell, tuple[str, str]]:
        kinds = {WALL: "wall"} | dict.fromkeys(self._goals, "goal")
        kinds |= dict.fromkeys(self._things.difference(self._goals), "thing")
        kinds |= dict.fromkeys(self.keys, "key") | dict.fromkeys(self._doors, "door")
        drawn: dict[Cell, tuple[str, str]] = {}
        for cell, mark in self._marks.items():
            if mark in self.boxes and (world is None or cell not in state.opened):
                drawn[cell] = "open box" if cell in state.opened else "box", mark
            elif mark in self._hidden and world is None:
                drawn[cell] = "unknown", "?"
            elif (mark := self._at(cell, world)) in self.terrain:
                drawn[cell] = "terrain", self.terrain[mark]
            elif mark in (FLOOR, START) or cell in state.taken:
                drawn |= {cell: ("open box", "")} if cell in state.opened else {}
            elif not (mark in self._doors and cell in state.opened):
                drawn[cell] = kinds.get(mark, "thing"), self.keys.get(mark, mark)
        return drawn


def grid_rows(text: str | Sequence[str]) -> list[str]:
    """The rows of a grid, without spaces and empty lines."""
    lines = text.splitlines() if isinstance(text, str) else text
    rows = ["".join(line.split()) for line in lines if line.strip()]
    if sum(map(len, rows)) > MOST_NODES:
        raise SmtomError(f"A grid may have {MOST_NODES:,} cells.")
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise SmtomError(
                f"Row {number} of the grid has {len(row)} cells, and row 0 has {len(rows[0])}. "
                "Draw floor with dots, since spaces are ignored."
            )
    return rows


def _with(sorted_items: tuple[Any, ...], item: Any) -> tuple[Any, ...]:
    return tuple(sorted((*sorted_items, item)))


def _is_letter(mark: str) -> bool:
    return len(mark) == 1 and mark.isalpha()
