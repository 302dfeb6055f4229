"""A table of 7,560 probabilities, by smtom and by memo (github.com/kach/memo).

It has 30 layouts of 6 × 9 cells with eight moves and three goals, six values of β, goals that are
fixed or may change, and seven steps of a path. PYTHON is an interpreter that has `memo-lang`, which
needs Python 3.12. Each side's CPU time runs from after its imports, and includes all compilation.
"""

import json
import subprocess
import time
from pathlib import Path

import click
import networkx as nx
import numpy as np

from smtom import Rational, grid_world, observe

BETAS, RATES, STEPS = [0.5, 1, 1.5, 2, 3, 5], [0, 0.1], 7


def stimuli(count):
    """Connected layouts with nine walls, each with a random walk that meets no goal."""
    rng, grids, paths = np.random.default_rng(0), [], []
    while len(grids) < count:
        marks = rng.permutation([*"ABC@", *"#" * 9, *"." * 41]).reshape(6, 9)
        floor = nx.grid_2d_graph(6, 9).subgraph(map(tuple, np.argwhere(marks != "#").tolist()))
        path = [tuple(np.argwhere(marks == "@")[0].tolist())]
        for _ in range(STEPS):
            path.append(sorted(floor[path[-1]] or path)[rng.integers(len(floor[path[-1]] or path))])
        if nx.is_connected(floor) and all(marks[cell] in ".@" for cell in path):
            grids.append(["".join(row) for row in marks])
            paths.append(path)
    return grids, paths


def answers(grid, path):
    """[beta, rate, step, goal]."""
    world = grid_world("\n".join(grid), moves=8, policy=Rational())
    found = observe(world, path, beta=BETAS, switch_rate=RATES).online("intention", range(1, 8))
    return found.probability.to_numpy().reshape(len(BETAS), len(RATES), STEPS, -1)


@click.command(help=__doc__)
@click.argument("python", type=click.Path(exists=True, dir_okay=False))
def main(python):
    grids, paths = stimuli(30)
    given = json.dumps({"grids": grids, "paths": paths, "betas": BETAS, "rates": RATES})
    script = Path(__file__).with_name("memo_table.py")
    ran = subprocess.run(
        [python, "-P", script], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    theirs = json.loads(ran.stdout)
    began = time.process_time()
    ours = np.array([answers(grid, path) for grid, path in zip(grids, paths, strict=True)])
    seconds = time.process_time() - began
    gap = abs(ours - theirs["table"]).max()
    print(f"{ours.size:,} probabilities, which differ by at most {gap:.1e}")
    print(f"smtom {seconds:.2f} s, memo {theirs['seconds']:.2f} s")


if __name__ == "__main__":
    main()
