"""A door that shuts at a set time, and a train that leaves at another.

The short way to the platform is through a door, which shuts early or late. A traveller who finds
it shut must go round, and may miss the train. When did this one think it shuts? Will it be in time?
"""

import smtom

HALL = ["@....D.T", ".###.#..", "........"]
STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "wait": (0, 0)}


class Station(smtom.Task):
    """A state is a cell and the time. A possible world is the time at which the door shuts."""

    kind = "station"

    leaves: int = 12

    def start(self):
        return (0, 0), 0

    def possible_worlds(self):
        return {"shuts at 3": 3, "shuts at 5": 5, "shuts at 9": 9}

    def actions(self, state, shuts):
        (row, column), time = state
        if time == self.leaves or self.goal(state):
            return {}
        cells = {name: (row + down, column + right) for name, (down, right) in STEPS.items()}
        blocked = "#D" if time >= shuts else "#"
        return {n: (cell, time + 1) for n, cell in cells.items() if mark(cell) not in blocked}

    def goal(self, state):
        return "train" if mark(state[0]) == "T" else None

    def position(self, state):
        return state[0]

    def picture(self, state, shuts):
        if shuts is None:
            return {(0, 5): ("unknown", "D")}
        return {(0, 5): ("door", "D")} if state[1] >= shuts else {}


def mark(cell):
    row, column = cell
    return HALL[row][column] if 0 <= row < len(HALL) and 0 <= column < len(HALL[0]) else "#"


world = smtom.task_world(
    Station(), smtom.Rational(beta=2, failure=30), beliefs=smtom.SimplexBeliefs(parts=3)
)

if __name__ == "__main__":
    for path in (
        "right right right right down",
        "down down right",
        "right right right right right",
    ):
        seen = smtom.observe(world, path)
        answers = (seen.online(name, -1).round(2) for name in ("first_belief", "truth", "goal"))
        print(path, *answers, sep="\n")
