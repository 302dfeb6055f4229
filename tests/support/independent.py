"""The paper's model and its posterior, written from docs/model.md with no code of smtom.

Four places in two categories leave three free preferences, so a grid integrates them out.
"""

from itertools import islice

import networkx as nx
import numpy as np
from scipy import stats

PLACES = {"cafe": ("food", 0), "diner": ("food", 7), "gym": ("sport", 11), "pool": ("sport", 8)}
CHARACTERS = {  # Weight, and the concentrations of (food, sport), (cafe, diner) and (gym, pool).
    "glutton": (2, (4, 1), (3, 1), (1, 1)),
    "athlete": (1, (1, 3), (1, 2), (2, 1)),
}
BELIEFS = {"usual": (2, []), "no cafe": (1, ["cafe"]), "no sport": (1, ["gym", "pool"])}
ROUTES, TEMPERATURE = 3, 60.0
_POINTS = 16  # Of Gauss and Legendre, for each preference.


def streets():
    """Three rows of four nodes, with streets of unequal lengths."""
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4))
    graph.graph["crs"] = "metres"
    for node in graph:
        graph.nodes[node].update(x=100.0 * (node % 4), y=100.0 * (node // 4))
    for number, edge in enumerate(graph.edges):
        graph.edges[edge]["length"] = 100 + (number * 37 % 53) + number / 7
    return graph


def world_file():
    """The same model as a world file, for a map saved as streets.graphml."""
    lines = ['format = 3\nmap = "streets.graphml"\nplaces = [']
    lines += [f'{{ id = "{n}", category = "{c}", node = {at} }},' for n, (c, at) in PLACES.items()]
    lines.append("]")
    for name, (weight, (food, sport), within_food, within_sport) in CHARACTERS.items():
        places = zip(PLACES, within_food + within_sport, strict=True)
        lines.append(f"[characters.{name}]\nweight = {weight}")
        lines.append(f"categories = {{ food = {food}, sport = {sport} }}")
        lines.append(f"places = {{ {', '.join(f'{n} = {alpha}' for n, alpha in places)} }}")
    lines += ["[beliefs.closed]", *(f'"{n}" = {closed}' for n, (_, closed) in BELIEFS.items())]
    lines += ["[beliefs.weights]", *(f'"{n}" = {weight}' for n, (weight, _) in BELIEFS.items())]
    lines.append(f'[planner]\nkind = "k-shortest"\nk = {ROUTES}\ntemperature = {TEMPERATURE}')
    return "\n".join([*lines, '[moment]\nkind = "uniform"\n'])


def routes(start, place):
    """The shortest simple paths to a place, and the chance of each."""
    graph = streets()
    paths = list(islice(nx.shortest_simple_paths(graph, start, PLACES[place][1], "length"), ROUTES))
    odds = np.exp([-nx.path_weight(graph, path, "length") / TEMPERATURE for path in paths])
    return paths, odds / odds.sum()


def prefix_likelihood(prefix, *, watched):
    """[place] P(prefix | goal), with the uniform moment's 1/T unless the trip is `watched`."""
    found = np.zeros(len(PLACES))
    for number, (place, (_, node)) in enumerate(PLACES.items()):
        if node != prefix[0]:
            for path, chance in zip(*routes(prefix[0], place), strict=True):
                if path[: len(prefix)] == list(prefix):
                    found[number] += chance if watched else chance / len(path)
    return found


def posterior(trips):
    """Before each trip (spell, path): the expected choice, P(closed) and desire, [trip, place]."""
    points, widths = np.polynomial.legendre.leggauss(_POINTS)
    grid = np.stack(np.meshgrid(*[(points + 1) / 2] * 3)).reshape(3, -1)
    volume = np.stack(np.meshgrid(*[widths] * 3)).reshape(3, -1).prod(0)
    food, cafe, gym = grid
    category = np.stack([food, food, 1 - food, 1 - food], -1)
    within = np.stack([cafe, 1 - cafe, gym, 1 - gym], -1)
    prior = volume * sum(
        weight * np.prod([stats.beta.pdf(x, *a) for x, a in zip(grid, alphas, strict=True)], 0)
        for weight, *alphas in CHARACTERS.values()
    )
    is_open = np.array([[name not in closed for name in PLACES] for _, closed in BELIEFS.values()])
    belief_prior = np.array([weight for weight, _ in BELIEFS.values()])[:, None]
    wanted = is_open[:, None] * within  # [belief, point, place]
    available = wanted.reshape(len(BELIEFS), -1, 2, 2).sum(-1).repeat(2, -1)
    weights = category * wanted / np.where(available > 0, available, 1)

    nodes = [node for _, node in PLACES.values()]
    joint, last_spell, found = prior[None], None, []
    for spell, path in trips:
        if spell != last_spell:
            joint, last_spell = belief_prior * joint.sum(0), spell
        joint = joint / joint.sum()
        choice = weights * np.not_equal(nodes, path[0])
        choice /= choice.sum(-1, keepdims=True).clip(min=1e-300)
        closed, desire = joint.sum(1) @ ~is_open, joint.sum(0) @ (category * within)
        found.append((np.einsum("bn,bnp->p", joint, choice), closed, desire))
        joint = joint * choice[..., nodes.index(path[-1])]
    return [np.array(field) for field in zip(*found, strict=True)]
