"""The assumptions for logs of real people. `fit` gives them their numbers."""

from smtom.bdi.assumptions.beliefs import Catalogue
from smtom.bdi.assumptions.desires import EqualDesires
from smtom.bdi.assumptions.direct import Direct
from smtom.bdi.assumptions.habits import REMEMBERED, DriftingDesires
from smtom.bdi.assumptions.learned_routes import LearnedRoutes
from smtom.bdi.assumptions.logit.rule import Logit
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.schedules import Schedule
from smtom.bdi.assumptions.starts import HomeStart, NodeStart
from smtom.bdi.characters import Character
from smtom.bdi.maps.places import Places
from smtom.bdi.world import World


def people_world(places: Places, *, timed: bool | None = None) -> World:
    """Creatures of habit, who believe nothing closed.

    Args:
        timed: whether the time of day matters. If None, it does once a log with times is fitted.
    """
    nested = len(set(places.category[places.listed].tolist())) > 1
    return World(
        places,
        {"everyone": Character()},
        desires=DriftingDesires(),
        beliefs=Catalogue(),
        start=NodeStart(),
        choice=Logit(timed=timed, by_desire=True, memory=REMEMBERED, nested=nested),
        planner=LearnedRoutes(personal=True),
        moment=LiveMoment(),
        schedule=Schedule(),
    )


def visits_world(places: Places, choice: Logit) -> World:
    """People who go straight from place to place, as in a log of visits."""
    return World(
        places,
        {"everyone": Character()},
        desires=EqualDesires(),
        beliefs=Catalogue(),
        start=HomeStart(),
        choice=choice,
        planner=Direct(),
        moment=LiveMoment(),
        schedule=Schedule(),
    )
