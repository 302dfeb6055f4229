"""Helping or hindering, after Ullman, Baker, Macindoe, Evans, Goodman and Tenenbaum (2009).

A child toddles along a hall to its toy, past a gate. An adult stands by the gate, and may open or
shut it. The child's policy is known, so it is part of the task's chances. Does the adult help?
"""

import smtom

GATE, TOY, TIME = 2, 4, 8


class Hall(smtom.Task):
    """A state is where the child is, whether the gate is open, and the time."""

    def start(self):
        return {(0, True, 0): 0.5, (0, False, 0): 0.5}

    def actions(self, state, world):
        child, is_open, time = state
        gates = {"wait": is_open, "shut" if is_open else "open": not is_open}
        if child == TOY or time == TIME:
            return {}
        return {name: self.toddle(child, gate, time + 1) for name, gate in gates.items()}

    def toddle(self, child, is_open, time):
        if child + 1 == GATE and not is_open:
            return child, is_open, time
        return {(child + 1, is_open, time): 0.8, (child, is_open, time): 0.2}

    def features(self, state, action, outcome, world):
        return {"effort": action != "wait", "child has toy": outcome[0] == TOY}


adult = smtom.Rational(rewards={"child has toy": smtom.Options([-5, 0, 5])}, costs={"effort": 1})
world = smtom.task_world(Hall(), adult.replace(beta=3))

if __name__ == "__main__":
    paths = {
        "opens the gate": [(0, False, 0), (1, False, 1), (2, True, 2)],
        "shuts it": [(0, True, 0), (1, True, 1), (1, False, 2)],
        "leaves it shut": [(0, False, 0), *((1, False, time) for time in range(1, 7))],
    }
    for name, path in paths.items():
        print(name, smtom.observe(world, path).online("reward.child has toy", -1), sep="\n")
