"""The world of a task."""

from smtom.bdi.assumptions.beliefs import Beliefs
from smtom.bdi.assumptions.choice import WithinCategory
from smtom.bdi.assumptions.desires import EqualDesires
from smtom.bdi.assumptions.moments import LiveMoment
from smtom.bdi.assumptions.starts import TaskStart
from smtom.bdi.assumptions.step_planners import Stepwise
from smtom.bdi.characters import Character
from smtom.bdi.tasks.beliefs import ListedBeliefs, TrueWorld
from smtom.bdi.tasks.listing import list_task
from smtom.bdi.tasks.rational import Rational
from smtom.bdi.tasks.task import Task
from smtom.bdi.world import World
from smtom.errors import SmtomError

# What such a world assumes where its author has not said. The policy replaces the last two.
KINDS = {
    "desires": EqualDesires,
    "beliefs": ListedBeliefs,
    "truth": TrueWorld,
    "start": TaskStart,
    "policy": Rational,
    "moment": LiveMoment,
    "choice": WithinCategory,
    "planner": Stepwise,
}
CHARACTERS = {"everyone": Character()}


def task_world(
    task: Task,
    policy: Rational | None = None,
    *,
    beliefs: Beliefs | None = None,
    truth: TrueWorld | None = None,
) -> World:
    """A world whose map is the states that a task can reach, and whose places are its goals.

    Args:
        task: what agents can do. A task with over 100,000 states is refused.
        policy: how they choose; `Rational()` if left out.
        beliefs: what they may first believe about the task's possible worlds, as `ListedBeliefs`
            or `SimplexBeliefs`. By default they hold all equally likely.
        truth: how often each possible world is the true one, as a `TrueWorld`; equally if left out.
    """
    if not isinstance(task, Task):
        raise SmtomError("Give an instance of a subclass of smtom.Task, as in task_world(Maze()).")
    places = list_task(task).as_places()
    parts: dict = {role: kind() for role, kind in KINDS.items() if role != "truth"}
    given = {"policy": policy, "beliefs": beliefs, "truth": truth}
    parts |= {role: part for role, part in given.items() if part is not None}
    return World(places, CHARACTERS, **parts)
