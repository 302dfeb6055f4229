"""A rational agent and its observer in plain Python, which share no code with smtom's solver."""

import math
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

import smtom


def chances(outcomes):
    return outcomes if isinstance(outcomes, dict) else {outcomes: 1.0}


class Agent:
    """One with plain numbers for settings. A belief is a tuple of chances, one for each world."""

    def __init__(self, task, **settings):
        self.task, self.of = task, smtom.Rational(**settings)
        worlds = task.possible_worlds()
        self.worlds = list(worlds.values() if isinstance(worlds, dict) else worlds) or [None]
        self.weights = defaultdict(float, step=-1.0, stay=-1.0)
        self.weights |= {name: -cost for name, cost in self.of.costs.items()}
        for name, reward in self.of.rewards.items():
            self.weights[name] += reward
        self.values = {}

    @cache  # noqa: B019
    def percept(self, state, w):
        world = self.worlds[w]
        return self.task.seen(state, world), frozenset(self.task.actions(state, world))

    @cache  # noqa: B019
    def outcomes(self, state, action, w):
        """The chance of each next state, with all else that the agent then perceives."""
        world, found = self.worlds[w], {}
        for after, chance in chances(self.task.actions(state, world)[action]).items():
            features = self.task.features(state, action, after, world)
            found[after, frozenset(features.items()), self.percept(after, w)] = chance
        return found

    def looking(self, knows, start, w):
        """What it knows is its weight for each world, and whether it has seen that to be false."""
        fits = [self.percept(start, v) == self.percept(start, w) for v in range(len(self.worlds))]
        return self.updated(knows, fits)

    @cache  # noqa: B019
    def learning(self, knows, state, action, outcome):
        each = enumerate(knows[1])
        return self.updated(
            knows, [ok and self.outcomes(state, action, v).get(outcome, 0) for v, ok in each]
        )

    def updated(self, knows, likelihood):
        possible = tuple(bool(ok and fit) for ok, fit in zip(knows[1], likelihood, strict=True))
        weights = [b * fit for b, fit in zip(knows[0], likelihood, strict=True)]
        weights = weights if any(weights) else possible
        return tuple(round(weight / sum(weights), 14) for weight in weights), possible

    @cache  # noqa: B019
    def sure_of(self, w):
        one = tuple(v == w for v in range(len(self.worlds)))
        return tuple(map(float, one)), one

    @cache  # noqa: B019
    def actions(self, state, knows):
        return list(self.task.actions(state, self.worlds[knows[1].index(True)]))

    def settled(self, state, aim):
        return (aim[0], None) if aim[1] == self.task.position(state) else aim

    @cache  # noqa: B019
    def arrived(self, state, aim):
        return aim[0] is not None and aim == (self.task.goal(state), None)

    @cache  # noqa: B019
    def successors(self, node, action):
        state, knows, aim = node
        found = []
        for w, weight in enumerate(knows[0]):
            for outcome, chance in self.outcomes(state, action, w).items() if weight else ():
                gain = sum(self.weights[name] * amount for name, amount in outcome[1])
                after = outcome[0], self.learning(knows, state, action, outcome)
                found.append((weight * chance, gain, (*after, self.settled(outcome[0], aim))))
        return found

    def reachable(self, node):
        met, queue = {node}, [node]
        for one in queue:
            yield one
            for action in self.actions(*one[:2]):
                new = {after for _, _, after in self.successors(one, action)} - met
                met |= new
                queue += new

    @cache  # noqa: B019
    def hopeless(self, node):
        state, knows, aim = node
        if aim[0] is None:
            return False
        starts = [(state, self.sure_of(w), aim) for w, weight in enumerate(knows[0]) if weight]
        return not any(self.arrived(s, a) for one in starts for s, _, a in self.reachable(one))

    def q_values(self, node, value):
        state, knows, aim = node
        found = {
            action: sum(
                chance * (gain + self.of.discount * value(after))
                for chance, gain, after in self.successors(node, action)
            )
            for action in self.actions(state, knows)
        }
        if aim[0] is None and (self.task.goal(state) or not found):
            found["stop"] = self.weights[self.task.goal(state)]
        return found

    def value(self, node):
        if node not in self.values:
            values = {one: self.values.get(one, -50.0) for one in self.reachable(node)}
            for _ in range(5000):
                before = dict(values)
                for one in reversed([one for one in values if one not in self.values]):
                    if self.arrived(one[0], one[2]) or self.hopeless(one):
                        values[one] = -self.of.failure * self.hopeless(one)
                    else:
                        values[one] = max(
                            -self.of.failure, *self.q_values(one, values.get).values()
                        )
                if max(abs(values[one] - before[one]) for one in values) < 1e-13:
                    break
            self.values |= values
        return self.values[node]

    @cache  # noqa: B019
    def searched(self, node, depth):
        state, knows, aim = node
        if self.arrived(state, aim):
            return 0.0
        if aim[0] is not None and not self.actions(state, knows):
            return -self.of.failure
        if depth == 0:
            return self.guess(state, aim)
        return max(self.q_values(node, lambda after: self.searched(after, depth - 1)).values())

    @cache  # noqa: B019
    def guess(self, state, aim):
        """For grids without terrain or hidden walls: the value if all but goals were floor."""
        task, of = self.task, self.of
        marks = [*task.keys, *task.keys.values(), *task.boxes, *task.things]
        rows = [row.translate(str.maketrans(dict.fromkeys(marks, "."))) for row in task.rows]
        key = "easy", tuple(rows)
        if key not in self.values:
            settings = {"rewards": of.rewards, "discount": of.discount, "failure": of.failure}
            self.values[key] = Agent(smtom.Grid(rows=rows), **settings)
        return self.values[key].value((type(state)(state.cell), ((1.0,), (True,)), aim))

    @cache  # noqa: B019
    def policy(self, node):
        state, knows, aim = node
        of = self.of
        if self.arrived(state, aim) or not self.actions(state, knows):
            return {"stop": 1.0}
        views = [(1.0, node)]
        if of.planning != "beliefs":
            top = [b > max(knows[0]) - 1e-9 for b in knows[0]]
            shares = knows[0] if of.planning == "qmdp" else [one / sum(top) for one in top]
            views = [(b, (state, self.sure_of(w), aim)) for w, b in enumerate(shares) if b]
        depths = {None: 1.0}
        if of.lookahead:
            depths = {
                int(of.lookahead) + k: of.persistence**k * (1 - of.persistence) for k in range(20)
            }
        found = defaultdict(float)
        for depth, share in depths.items():
            if not share:
                continue
            value = self.value if depth is None else lambda one, d=depth: self.searched(one, d - 1)
            each = [(b, self.q_values(view, value)) for b, view in views]
            q = {action: sum(b * own[action] for b, own in each) for action in each[0][1]}
            odds = {action: math.exp(of.beta * (q[action] - max(q.values()))) for action in q}
            for action, odd in odds.items():
                found[action] += share * (
                    (1 - of.slip) * odd / sum(odds.values()) + of.slip / len(q)
                )
        too_dear = not of.lookahead and max(q.values()) < -of.failure - 1e-9
        quits = of.give_up * (too_dear or all(self.hopeless(view) for _, view in views))
        return {action: chance * (1 - quits) for action, chance in found.items()} | {
            "give up": quits
        }

    def first_aims(self, goals):
        of, total = self.of, sum(goals.values())
        subgoals = {None: 1 - of.subgoal_rate}
        subgoals |= {cell: of.subgoal_rate / len(of.subgoals) for cell in of.subgoals}
        return {(g, s): goals[g] / total * subgoals[s] for g, s in product(goals, subgoals)}

    def switches(self, state, aim, goals):
        if self.arrived(state, aim) or not self.of.switch_rate:
            return {aim: 1.0}
        rate, others = self.of.switch_rate, sum(goals.values()) - goals[aim[0]]
        return {(g, aim[1]): 1 - rate if g == aim[0] else rate * goals[g] / others for g in goals}

    def histories(self, states, belief, w, goals, actions=None):
        """The chance of each list of nodes (state, knowledge, aim) along some states in a world."""
        knows = self.looking((tuple(belief), (True,) * len(belief)), states[0], w)
        found = [
            (chance, [(states[0], knows, self.settled(states[0], aim))])
            for aim, chance in self.first_aims(goals).items()
        ]
        for step, after in enumerate(states[1:]):
            found = [
                (chance * further, [*nodes, node])
                for chance, nodes in found
                for further, action, node in self.steps(nodes[-1], w, goals, first=step == 0)
                if node
                and node[0] == after
                and further
                and (not actions or action == actions[step])
            ]
        return found

    def steps(self, node, w, goals, first=False):
        """The chance of each action and next node, which is None at the trip's end."""
        state, knows, aim = node
        for own, switch in ({aim: 1.0} if first else self.switches(state, aim, goals)).items():
            for action, chosen in self.policy((state, knows, own)).items():
                if action in ("stop", "give up"):
                    yield switch * chosen, action, None
                    continue
                for outcome, chance in self.outcomes(state, action, w).items():
                    after = outcome[0], self.learning(knows, state, action, outcome)
                    yield switch * chosen * chance, action, (*after, self.settled(outcome[0], own))

    def endings(self, weights, w, goals):
        """The chance of ending at each goal, from some weighted nodes, by a dense linear solve."""
        nodes, numbers = list(weights), {node: row for row, node in enumerate(weights)}
        onward, stops = [], []
        for row, node in enumerate(nodes):
            for chance, action, after in self.steps(node, w, goals):
                if after is None:
                    stops.append(
                        (row, self.task.goal(node[0]) if action == "stop" else None, chance)
                    )
                elif chance:
                    if numbers.setdefault(after, len(nodes)) == len(nodes):
                        nodes.append(after)
                    onward.append((numbers[after], row, chance))
        system, first = np.eye(len(nodes)), np.zeros(len(nodes))
        for target, source, chance in onward:
            system[target, source] -= chance
        first[: len(weights)] = list(weights.values())
        visits, ends = np.linalg.solve(system, first), defaultdict(float)
        for row, goal, chance in stops:
            ends[goal] += visits[row] * chance
        return ends
