"""Unlabelled logs as rows, with or without times."""

import networkx as nx
import numpy as np
import pandas as pd

import smtom


def trip_rows(world, agents=4, trips=12, clock="seconds", seed=0):
    """A trip a day from place to place, timed to the "seconds", by "days" alone, or not at all."""
    rng, rows = np.random.default_rng(seed), []
    graph, nodes = nx.DiGraph(world.streets.graph), world.places.nodes[world.places.listed]
    for agent in range(agents):
        here = rng.choice(nodes)
        for trip in range(trips):
            goal = rng.choice(nodes[nodes != here])
            path = [world.streets.ids[n] for n in nx.shortest_path(graph, here, goal, "weight")]
            rows.append({"agent_id": f"p{agent}", "episode_idx": trip, "path": path})
            time = pd.Timestamp("2024-05-01T08:00+02:00") + pd.Timedelta(days=trip)
            if clock == "seconds":
                time += pd.Timedelta(seconds=int(rng.integers(3600)))
            if clock:
                rows[-1]["time"] = time.isoformat()
            here = goal
    return rows


def marked(world, source):
    """For each agent of a log, the numbers of the trips that a world has learned from."""
    log = [trips for trips, _ in smtom.read_log(source, world)]
    found = world.learned.among(world.streets, log)
    return [trips.numbers[own].tolist() for trips, own in zip(log, found, strict=True)]
