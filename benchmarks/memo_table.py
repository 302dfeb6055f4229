"""The table of benchmarks/against_memo.py, computed by memo. Run it with memo's own Python.

It reads the stimuli as JSON from standard input, and prints its answers and CPU seconds. The
layouts are arguments of the models, so that each model is compiled only once.
"""

# ruff: noqa: F821
# fmt: off
import json
import sys
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from memo import memo

jax.config.update("jax_enable_x64", True)
GIVEN = json.load(sys.stdin)
BEGAN = time.process_time()

ROWS, COLUMNS = len(GIVEN["grids"][0]), len(GIVEN["grids"][0][0])
STEPS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
BETAS, RATES = np.array(GIVEN["betas"]), np.array(GIVEN["rates"])
S, A, G = np.arange(ROWS * COLUMNS), np.arange(len(STEPS)), np.arange(3)
B, M = np.arange(len(BETAS)), np.arange(len(RATES))
BLOCKED = 1e4  # The cost of a move into a wall.


@jax.jit
def at(array, *index):
    return array[index]


@jax.jit
def change(before, after, rate):
    return jnp.where(before == after, 1 - rate, rate / 2)


@memo
def backup[s: S, a: A, g: G](q: ..., onward: ..., cost: ..., arrived: ...):
    walker: knows(s, a, g)
    walker: chooses(b in A, to_maximize=at(q, at(onward, s, a), b, g))
    return E[
        -at(cost, s, a)
        + (1 - at(arrived, at(onward, s, a), g)) * at(q, at(onward, s, a), walker.b, g)
    ]


@memo
def update[b: B, m: M, g: G](prior: ..., q: ..., betas: ..., rates: ..., cell, move):
    observer: knows(b, m, g)
    observer: thinks[
        walker: knows(b, m),
        walker: given(before in G, wpp=at(prior, b, m, before)),
        walker: chooses(goal in G, wpp=change(before, goal, at(rates, m))),
        walker: chooses(a in A, wpp=exp(at(betas, b) * at(q, cell, a, goal))),
    ]
    observer: observes_that[walker.a == move]
    return observer[Pr[walker.goal == g]]


def answers(grid, path):
    """[beta, rate, step, goal]."""
    marks = np.pad(np.array([list(row) for row in grid]), 1, constant_values="#")
    onward, cost = np.zeros((len(S), len(A)), int), np.zeros((len(S), len(A)))
    row, column = np.divmod(S, COLUMNS)
    for a, (down, right) in enumerate(STEPS):
        passed = [marks[row + 1 + r, column + 1 + c] for r in (0, down) for c in (0, right)]
        is_free = (np.array(passed) != "#").all(0)
        onward[:, a] = np.where(is_free, S + down * COLUMNS + right, S)
        cost[:, a] = np.where(is_free, np.hypot(down, right), BLOCKED)
    arrived = 1.0 * (marks[1:-1, 1:-1].reshape(-1, 1) == np.array(list("ABC")))
    layout = [jax.device_put(array) for array in (onward, cost, arrived)]
    floor = marks[1:-1, 1:-1].ravel() != "#"
    q, gap = jax.device_put(np.full((len(S), len(A), len(G)), -1e3)), 1.0
    while gap > 1e-12:
        before, q = q, backup(q, *layout)
        gap = abs(np.array(q) - np.array(before))[floor].max()
    belief, found = jax.device_put(np.full((len(B), len(M), len(G)), 1 / 3)), []
    for step, (here, there) in enumerate(pairwise(path)):
        move = STEPS.index((there[0] - here[0], there[1] - here[1]))
        settings = jax.device_put((BETAS, RATES * (step > 0)))
        belief = update(belief, q, *settings, here[0] * COLUMNS + here[1], move)
        found.append(np.array(belief))
    return np.stack(found, 2)


TABLE = [answers(grid, path) for grid, path in zip(GIVEN["grids"], GIVEN["paths"], strict=True)]
print(json.dumps({"seconds": time.process_time() - BEGAN, "table": np.array(TABLE).tolist()}))
