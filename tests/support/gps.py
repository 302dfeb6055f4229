"""A small town on the Earth, and GPS traces of known paths through it."""

import numpy as np
import pandas as pd

from smtom.bdi.maps.streets import METRES_PER_DEGREE, Streets
from support.worlds import grid

CORNER = np.array([2.35, 48.85])  # In Paris.
SCALE = METRES_PER_DEGREE * np.array([np.cos(np.radians(CORNER[1])), 1])
PLAN = grid(8, 8)
TOWN = Streets(PLAN.ids, CORNER + PLAN.position / SCALE, "degrees", PLAN.graph)


def along(points, *, step=5.0, noise=4.0, seed=0):
    """[fix, 2] noisy positions every few metres along a line, in the metres of `PLAN`."""
    walked = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    at = np.append(np.arange(0, walked[-1], step), walked[-1])
    line = np.column_stack([np.interp(at, walked, axis) for axis in np.transpose(points)])
    return line + np.random.default_rng(seed).normal(0, noise, line.shape)


def walk(path, **options):
    return along(PLAN.position[path], **options)


def stay(node, fixes, *, noise=8.0):
    return PLAN.position[node] + np.random.default_rng(node).normal(0, noise, (fixes, 2))


def frame(positions, *, agent="ann", began="2024-05-06T08:00:00+02:00", every=4):
    """Fixes as a table, a few seconds apart."""
    lon, lat = (CORNER + positions / SCALE).round(7).T
    times = pd.Timestamp(began) + pd.to_timedelta(every * np.arange(len(lon)), "s")
    return pd.DataFrame({"agent": agent, "time": times, "lat": lat, "lon": lon})
