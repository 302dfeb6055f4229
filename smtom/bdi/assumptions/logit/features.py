"""The named features of the logit. docs/visits.md lists them with their formulas."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smtom.bdi.assumptions.logit.menu import Menu

TIME, POSITIONS, ELSEWHERE = "times", "positions", "elsewhere"


class Feature(NamedTuple):
    """A number for each trip and place.

    Attributes:
        listed: [entry] its values for the places that a menu lists.
        needs: what the log or the world must have.
        zones: [trip, zone] its values for the other places, if those are not zero.
    """

    listed: Callable[[Menu], np.ndarray]
    needs: tuple[str, ...] = ()
    zones: Callable[[Menu], np.ndarray] | None = None


def _habit(likeness: Callable[[Menu], np.ndarray], *needs: str) -> Feature:
    """The log count of the earlier trips to a place, each by its recency and a likeness."""
    return Feature(lambda m: np.log1p(10 * m.went(m.recency * likeness(m))), needs)


def _same_hour(menu: Menu) -> np.ndarray:
    return np.exp(-16 * menu.off_hour)  # It falls by e in 80 minutes.


def _same_part_of_day(menu: Menu) -> np.ndarray:
    return np.exp(-4 * menu.off_hour)


FEATURES = {
    # The agent's own earlier trips.
    "visited": Feature(lambda m: m.visits > 0),
    "visited_by_experience": Feature(lambda m: (m.visits > 0) * np.log1p(m.experience)[m.trip]),
    "visited_by_novelty": Feature(lambda m: (m.visits > 0) * m.novelty[m.trip]),
    "visits": Feature(lambda m: np.log(m.visits.clip(min=1))),
    "recent": Feature(lambda m: np.log1p(10 * m.went(np.exp(-m.age / 8)))),
    "recent_days": Feature(lambda m: np.log1p(10 * m.went(np.exp(-m.hours_ago / 336))), (TIME,)),
    "today": Feature(lambda m: m.went(m.days_ago == 0) > 0, (TIME,)),
    "same_hour": _habit(_same_hour, TIME),
    "same_hour_and_days": _habit(lambda m: _same_part_of_day(m) * m.same_part_of_week, TIME),
    "same_weekday": _habit(lambda m: (m.days_ago % 7 == 0) & (m.days_ago > 0), TIME),
    "same_gap": _habit(lambda m: m.same_gap, TIME),
    "same_start": _habit(lambda m: m.same_start),
    "same_start_and_hour": _habit(lambda m: m.same_start * _same_part_of_day(m), TIME),
    "same_start_and_gap": _habit(lambda m: m.same_start * m.same_gap, TIME),
    "same_last_two_starts": _habit(lambda m: m.same_start * m.same_way_here),
    "stay": Feature(lambda m: m.is_here),
    "stay_by_gap": Feature(lambda m: m.is_here * m.gap[m.trip], (TIME,)),
    "last_goal": Feature(lambda m: m.went(m.age == 1) * ~m.is_here),
    "way_back": Feature(lambda m: m.left(m.age == 1) * ~m.is_here),
    "recent_starts": Feature(lambda m: np.log1p(10 * m.left(np.exp(-m.age / 8)))),
    # Distance.
    "distance": Feature(lambda m: m.distance, (POSITIONS,), lambda m: m.zone_distance),
    "distance_by_gap": Feature(
        lambda m: m.distance * m.gap[m.trip],
        (POSITIONS, TIME),
        lambda m: m.zone_distance * m.gap[:, None],
    ),
    "distance_if_visited": Feature(lambda m: m.distance * (m.visits > 0), (POSITIONS,)),
    "from_centre": Feature(lambda m: m.from_centre, (POSITIONS,), lambda m: m.zone_from_centre),
    # The population's trips.
    "popularity_if_visited": Feature(lambda m: m.popularity * (m.visits > 0)),
    "crowd_from_place": Feature(lambda m: np.log1p(m.crowd("place"))),
    "crowd_from_near": Feature(lambda m: np.log1p(m.crowd("near")), (POSITIONS,)),
    "crowd_from_district": Feature(lambda m: np.log1p(m.crowd("district")), (POSITIONS,)),
    "elsewhere": Feature(lambda m: m.place == m.places.elsewhere, (ELSEWHERE,)),
}
POPULARITY = "popularity"  # Like an attribute of places, it is the same for every trip.
