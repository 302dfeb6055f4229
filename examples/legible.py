"""A legible and a deceptive walker, after Dragan, Lee and Srinivasa (2013).

The walker is going to B, and knows that it is watched. A legible walker pays at each step for the
watcher's doubt about B, and a deceiver gains by it. From a path, which kind of walker is it?
"""

import smtom

ROOM = smtom.grid_world("A...B \n ..... \n ..... \n ..@..", policy=smtom.Rational(beta=0.7))


class Watched(smtom.Task):
    """A state is the whole path, since that is what the watcher goes by."""

    def start(self):
        return ((3, 2),)

    def actions(self, path, world):
        (row, column), steps = path[-1], {"up": (-1, 0), "left": (0, -1), "right": (0, 1)}
        onward = {name: (row + down, column + right) for name, (down, right) in steps.items()}
        free = {n: cell for n, cell in onward.items() if cell[0] >= 0 and 1 <= cell[1] <= 4}
        return {} if self.goal(path) else {n: (*path, c) for n, c in free.items() if c not in path}

    def goal(self, path):
        return "B" if path[-1] == (0, 4) else None

    def features(self, path, action, outcome, world):
        watcher = smtom.observe(ROOM, outcome)
        return {"step": 1, "understood": watcher.probability(lambda mind: mind.intends("B")) - 1}

    def position(self, path):
        return path[-1]


world = smtom.task_world(
    Watched(), smtom.Rational(rewards={"understood": smtom.Options([-1, 0, 1])}, beta=3)
)

if __name__ == "__main__":
    for path in ("right right up up up", "up up up right right", "left up up up right right right"):
        print(path, smtom.observe(world, path).online("reward.understood", -1), sep="\n")
