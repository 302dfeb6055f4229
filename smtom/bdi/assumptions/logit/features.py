"""The named features of the logit. docs/logit.md lists them with their formulas."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smtom.bdi.assumptions.logit.menu import Menu

TIME, POSITIONS, ELSEWHERE, MAP, NO_MAP = "times", "positions", "elsewhere", "a map", "no map"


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


def _if_visited(of_trip: Callable[[Menu], np.ndarray], *needs: str) -> Feature:
    """A number for each trip, at the places that its agent has been to."""
    return Feature(lambda m: m.visited * of_trip(m)[m.trip], needs)


def _tally(weight: Callable[[Menu], np.ndarray], *needs: str) -> Feature:
    """The log count of the earlier trips to a place, each with a weight."""
    return Feature(lambda m: np.log1p(10 * m.went(weight(m))), needs)


def _habit(likeness: Callable[[Menu], np.ndarray], *needs: str) -> Feature:
    """The same, with each trip weighted by its recency and its likeness to the present one."""
    return _tally(lambda m: m.recency * likeness(m), *needs)


def _distance_by(of_trip: Callable[[Menu], np.ndarray]) -> Feature:
    return Feature(
        lambda m: m.distance * of_trip(m)[m.trip],
        (POSITIONS, TIME),
        lambda m: m.zone_distance * of_trip(m)[:, None],
    )


def _share_at_this_hour(menu: Menu) -> np.ndarray:
    return menu.visited * (menu.went(menu.same_part_of_day) + 0.3) / (menu.visits + 1)


def _share(weight: Callable[[Menu], np.ndarray], *needs: str) -> Feature:
    """The share of the earlier trips that went to a place, each with a weight."""
    return Feature(lambda m: m.went(own := weight(m)) / (m.total(own) + 0.3)[m.trip], needs)


def _again_today(menu: Menu) -> np.ndarray:
    repeats = menu.went(menu.repeated_that_day) / menu.visits.clip(min=1)
    return menu.visited_today * np.log1p(10 * repeats)


FEATURES = {
    # Whether the agent returns or explores.
    "visited": Feature(lambda m: m.visited),
    "visited_by_experience": _if_visited(lambda m: np.log1p(m.experience)),
    "visited_by_novelty": _if_visited(lambda m: m.novelty),
    "visited_by_familiar_start": _if_visited(lambda m: np.log1p(m.total(m.recency * m.same_start))),
    "visited_by_accessibility": _if_visited(lambda m: m.accessibility, POSITIONS),
    # How often and how lately it has been there.
    "visits": Feature(lambda m: np.log(m.visits.clip(min=1))),
    "recent": _tally(lambda m: np.exp(-m.age / 8)),
    "recent_share": _share(lambda m: np.exp(-m.age / 10)),
    "recent_days": _tally(lambda m: np.exp(-m.hours_ago / 336), TIME),
    "time_since": Feature(lambda m: m.visited * np.log((m.hours_since + 1) / 100), (TIME,)),
    "just_now": Feature(lambda m: np.exp(-m.hours_since / 6), (TIME,)),
    "today": Feature(lambda m: m.visited_today, (TIME,)),
    "again_today": Feature(_again_today, (TIME,)),
    # On what occasions.
    "same_hour": _habit(lambda m: np.exp(-128 * m.off_hour) * (m.days_ago > 0), TIME),
    "same_hour_and_days": _habit(lambda m: m.same_part_of_day * m.same_part_of_week, TIME),
    "same_hour_and_weekday": _habit(lambda m: m.same_part_of_day * m.same_weekday, TIME),
    "share_at_this_hour": Feature(_share_at_this_hour, (TIME,)),
    "same_weekday": _habit(lambda m: m.same_weekday, TIME),
    "same_gap": _habit(lambda m: m.same_gap, TIME),
    "same_start": _habit(lambda m: m.same_start),
    "same_start_and_hour": _habit(lambda m: m.same_start * m.same_part_of_day, TIME),
    "same_start_and_gap": _habit(lambda m: m.same_start * m.same_gap, TIME),
    "share_from_here": _share(lambda m: m.recency * m.same_start),
    "share_from_here_and_gap": _share(lambda m: m.recency * m.same_start * m.same_gap, TIME),
    "share_from_here_and_hour": _share(
        lambda m: m.recency * m.same_start * m.same_part_of_day, TIME
    ),
    # Where it is, and has just been.
    "stay": Feature(lambda m: m.is_here, (NO_MAP,)),
    "stay_by_gap": Feature(lambda m: m.is_here * m.gap[m.trip], (NO_MAP, TIME)),
    "last_goal": Feature(lambda m: m.went(m.age == 1) * ~m.is_here, (MAP,)),
    "way_back": Feature(lambda m: m.left(m.age == 1) * ~m.is_here),
    "left_today": Feature(lambda m: (m.left(m.days_ago == 0) > 0) * ~m.is_here, (TIME,)),
    "recent_starts": Feature(lambda m: np.log1p(10 * m.left(np.exp(-m.age / 8)))),
    # Distance.
    "distance": Feature(lambda m: m.distance, (POSITIONS,), lambda m: m.zone_distance),
    "distance_by_gap": _distance_by(lambda m: m.gap),
    "distance_if_hurried": _distance_by(lambda m: m.hurry),
    "distance_if_visited": Feature(lambda m: m.distance * m.visited, (POSITIONS,)),
    "from_centre": Feature(lambda m: m.from_centre, (POSITIONS,), lambda m: m.zone_from_centre),
    # The population's trips.
    "popularity_if_visited": Feature(lambda m: m.popularity * m.visited),
    "crowd_from_place": Feature(lambda m: np.log1p(m.crowd("place"))),
    "crowd_from_near": Feature(lambda m: np.log1p(m.crowd("near")), (POSITIONS,)),
    "crowd_from_district": Feature(lambda m: np.log1p(m.crowd("district")), (POSITIONS,)),
    "elsewhere": Feature(lambda m: m.is_elsewhere, (ELSEWHERE,)),
    "elsewhere_by_experience": Feature(
        lambda m: m.is_elsewhere * np.log1p(m.experience)[m.trip], (ELSEWHERE,)
    ),
    "elsewhere_at_this_hour": Feature(
        lambda m: m.is_elsewhere * np.log1p(10 * m.went(m.recency * m.same_part_of_day)),
        (ELSEWHERE, TIME),
    ),
    "elsewhere_again": Feature(lambda m: m.is_elsewhere * m.is_here, (ELSEWHERE,)),
}
POPULARITY = "popularity"  # Like an attribute of places, it is the same for every trip.
