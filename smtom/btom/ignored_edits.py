"""Edits that no assumption reads. They are refused, since "no change" would look like a finding."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyro
import torch

from smtom.bdi.conditioned import before_trip
from smtom.bdi.facts import Facts
from smtom.bdi.logs import Log
from smtom.bdi.model import draw_mind
from smtom.bdi.simulate import on_its_own
from smtom.bdi.world import World
from smtom.btom.counterfactuals import Edit
from smtom.errors import UnsupportedError
from smtom.randomness import seeded

_MINDS, _TRIPS = 16, 100  # On which a choice rule is tried before it is said to ignore something.


def require_effect(world: World, edit: Edit, question: str, log: Log) -> None:
    """Refuse an edit, or a part of one, that cannot change the answer for the trips of a log."""
    if edit.truth is not None and not (world.truth and world.decides_on_the_way):
        raise UnsupportedError(
            "No agent in this world can see the truth, so an edit of it would change nothing. Add "
            "a [sight], or edit the belief with --close and --open."
        )
    chooser = world.policy or world.choice
    decider = f"The {'policy' if world.policy else 'choice rule'} {type(chooser).__name__}"
    # Without sight, replanning is one choice of a goal, in which the planner has no part.
    plans = not world.policy and (question == "reinterpret" or world.sight)
    by_name = chooser.keywords + (world.planner.keywords if plans else ())
    if "desire" in edit.channels and "desire" not in by_name and not _rule_uses(world, log, None):
        raise UnsupportedError(
            f"{decider} does not read the desire, so --want would change nothing. Let it read "
            '"desire", or intervene on the traits that it does read, with `pyro.do`.'
        )
    if edit.belief is None or "belief" in by_name or (world.sight and not world.policy):
        return
    for thing in np.flatnonzero(~np.isnan(edit.belief)).tolist():
        name = world.places.things[thing]
        if thing >= len(world.places) and not world.policy:
            raise UnsupportedError(
                f"Agents without sight do not plan round barriers, so a belief about {name!r} "
                "would change nothing. Add a [sight]."
            )
        if not _rule_uses(world, log, thing):
            raise UnsupportedError(
                f"{decider} does not read the belief about {name!r}, so an edit of it would "
                'change nothing. Let it read "belief".'
            )


def _rule_uses(world: World, log: Log, place: int | None) -> bool:
    """Whether the choice rule's weights vary with the belief about a place, or with the desire.

    A rule gets both whatever it declares, so it is tried in the situations of the log.
    """
    if world.policy:
        return False
    desire = torch.linspace(1, 2, len(world.places), dtype=torch.float64)
    desire, belief = desire / desire.sum(), torch.ones_like(desire)
    if place is None:
        other = desire.flip(0), belief
    else:
        other = desire, belief.index_fill(0, torch.tensor(place), 0.0)
    with seeded("ignored edits"), torch.no_grad(), on_its_own(), pyro.plate("minds", _MINDS):
        for facts in islice(_before_trips(world, log), _TRIPS):
            start = world.choice.declared_start(facts["start"])
            weights = world.choice.invoke("weights", facts, desire, belief, start)
            if not weights.equal(world.choice.invoke("weights", facts, *other, start)):
                return True
    return False


def _before_trips(world: World, log: Log) -> Iterator[Facts]:
    """Minds from the prior, in the situation of each trip."""
    mind = draw_mind(world)
    for trips, _ in log:
        for trip in range(len(trips)):
            yield before_trip(world, mind, None, trips, trip)
