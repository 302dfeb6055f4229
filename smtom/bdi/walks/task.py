"""The trips of a rational agent in a task."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyro
import torch
from torch import Tensor

from smtom.bdi.assumptions.options import Options
from smtom.bdi.assumptions.planners import LONGEST_ROUTE
from smtom.bdi.facts import Facts
from smtom.bdi.gaps import Gaps, Sightings, was_seen
from smtom.bdi.tasks.endings import expected_goal
from smtom.bdi.tasks.forward import Clue, Trellis, TrellisPass
from smtom.bdi.tasks.graph import knowledge_graph
from smtom.bdi.tasks.memo import distinct
from smtom.bdi.tasks.plan import RationalPlan, batches
from smtom.bdi.tasks.rational import Rational
from smtom.bdi.tasks.table import STOP
from smtom.bdi.walks.walk import Steps, Walk, Walkers
from smtom.errors import SmtomError, UnsupportedError


class TaskWalk(Walk):
    """A route is the task's states. The actions, the aims and what was learned are summed over."""

    same_for_all = ("start",)
    gaps: Gaps = ()  # Those of the path that it is asked about.

    @cached_property
    def plan(self) -> RationalPlan:
        """What these minds would do."""
        agent = self.world.policy
        assert isinstance(agent, Rational)
        graph = knowledge_graph(agent.table, self.facts["start"].unique().tolist())
        return RationalPlan(agent, graph, self.facts)

    @cached_property
    def truth(self) -> Tensor:
        """[..., world] one for the true world."""
        return self.plan.table.as_worlds(self.facts["truth"])

    def forward(
        self, start: int | None, clues: list[Clue], view: Tensor | None = None
    ) -> TrellisPass:
        """The forward algorithm over what is seen of a trip from a state.

        With a `view` [world], the observer also sees all that the agent would in that world.
        """
        shown = self.truth if view is None else view
        worlds = shown.reshape(-1, shown.shape[-1]).any(0).numpy()
        return TrellisPass(self.plan, Trellis.of(self.plan.graph, start, clues, worlds))

    def _along(self, path: np.ndarray, *, stops: bool = False) -> TrellisPass:
        if (key := (path.astype(int).tobytes(), stops)) not in self._forwards:
            states, after_gap = Sightings.of(path, self.gaps)
            pairs = zip(states[1:].tolist(), after_gap[1:].tolist(), strict=True)
            clues = [Clue(state=state, follows_gap=gap) for state, gap in pairs]
            self._forwards[key] = self.forward(int(path[0]), clues + [Clue(STOP)] * stops)
        return self._forwards[key]

    def _steps_of(self, path: np.ndarray, seen: np.ndarray) -> list[int]:
        """How many clues there are in each prefix of seen [cut] nodes."""
        return (was_seen(len(path), self.gaps).cumsum()[seen - 1] - 1).tolist()

    @cached_property
    def _forwards(self) -> dict[tuple[bytes, bool], TrellisPass]:
        return {}

    def _log_prob_complete(self, path: np.ndarray, goal: int) -> Tensor:
        if self._goal(path[-1:])[0] != goal:
            return torch.tensor(-torch.inf, dtype=torch.float64)
        forward = self._along(path, stops=True)
        return forward.log_likelihood(len(forward.trellis.layers), self.truth)

    def _log_prob_prefix(self, path: np.ndarray, seen: np.ndarray) -> Tensor:
        forward = self._along(path[: seen.max()])
        each = (forward.log_likelihood(step, self.truth) for step in self._steps_of(path, seen))
        return torch.stack(torch.broadcast_tensors(*each))

    def predict_goal(
        self,
        path: np.ndarray,
        seen: np.ndarray,
        weight: Tensor,
        rollouts: int,
        streams: Sequence[np.random.Generator],
    ) -> tuple[Tensor, Tensor]:
        """Both are exact. An agent who weighs rewards has no intention apart from where it ends."""
        forward, aims = self._along(path[: seen.max()]), self.plan.aims
        intention, goal = torch.zeros(2, len(seen), len(self.world.places), dtype=torch.float64)
        for cut, (step, own) in enumerate(zip(self._steps_of(path, seen), weight, strict=True)):
            if step < len(forward.messages):
                ends = expected_goal(forward, step, self.truth, own)
                goal[cut] = intention[cut] = ends.reshape(-1, ends.shape[-1]).sum(0)
                if aims.has_goal:
                    by_aim = forward.filtered(step, self.truth).sum(-1) * own[..., None]
                    intention[cut] = by_aim.reshape(-1, *aims.shape).sum((0, 2))
        return intention, goal

    def facts_after_prefix(self, path: np.ndarray, seen: np.ndarray) -> list[Facts]:
        """The belief is its mean over what each mind may have learned."""
        forward, found = self._along(path[: seen.max()]), []
        for step in self._steps_of(path, seen):
            if step >= len(forward.messages) or not self.plan.table.has_world_axis:
                found.append(self.facts)
                continue
            beliefs = self.beliefs_at(forward.trellis.nodes[step])
            share = forward.filtered(step, self.truth).sum(-2)
            found.append(self.facts | {"belief": (share[..., None] * beliefs).sum(-2)})
        return found

    def intentions(self, path: np.ndarray, seen: np.ndarray) -> list[Tensor] | None:
        forward, aims = self._along(path[: seen.max()]), self.plan.aims
        steps, one = self._steps_of(path, seen), torch.ones(())
        if max(steps) >= len(forward.messages):
            return None
        if not aims.has_goal:
            return [expected_goal(forward, step, self.truth, one) for step in steps]
        by_aim = (forward.filtered(step, self.truth).sum(-1) for step in steps)
        return [own.unflatten(-1, aims.shape).sum(-1) for own in by_aim]

    def setting_out_from(self, path: np.ndarray) -> tuple[Facts, Tensor]:
        """The facts of a new trip from a path's end, and [...] how well each truth fits it."""
        if self._learned(route := torch.tensor(path)) is None:
            raise UnsupportedError(
                "This path does not settle what the agent has learned, since it has a gap or "
                'actions that look alike. So it cannot plan afresh: ask to "reinterpret".'
            )
        facts = self.facts_after(route, "", stopped=False)
        steps = len(path) - 1
        fits = self._along(path).without_choices(steps).log_likelihood(steps, self.truth).exp()
        return facts | {"belief": facts["own_belief"], "start": route[-1].long()}, fits

    def beliefs_at(self, nodes: np.ndarray) -> Tensor:
        """[..., row, thing] the belief at nodes [row] of the plan's graph."""
        belief, noticed = (self.facts[name][..., None, :] for name in ("belief", "noticed"))
        likelihood = torch.from_numpy(self.plan.graph.likelihood[nodes])
        return self.plan.table.conditioned(belief, noticed, likelihood)

    def facts_after(self, route: Tensor, site: str, *, stopped: bool) -> Facts:
        """Where two actions would teach different things and look the same, the site says which."""
        table = self.plan.table
        if not table.has_world_axis:
            return self.facts
        likelihood = self._learned(route)
        if likelihood is None:
            likelihood = pyro.sample(site, self._may_have_learned(route, stopped))
        noticed = self.facts["noticed"]
        ruled_out = torch.nn.functional.pad(likelihood == 0, (len(table.goals), 0))
        own = table.conditioned(self.facts["own_belief"], noticed, likelihood)
        return self.facts | {"own_belief": own, "noticed": noticed | ruled_out}

    def _learned(self, route: Tensor) -> Tensor | None:
        """[..., world] the likelihood at the end of routes [..., step]; None if it is unsure."""
        if any(again < route.shape[-1] for _, again in self.gaps):
            return None
        graph = self.plan.graph
        shape = np.broadcast_shapes(route.shape[:-1], self.truth.shape[:-1])
        routes = route.expand(*shape, -1).reshape(-1, route.shape[-1]).numpy()
        world = self.truth.argmax(-1).expand(shape).flatten().numpy()
        node = graph.roots[routes[:, 0], world].clip(min=0)  # Any will do in a world ruled out.
        for states in routes.T[1:]:
            rows = np.flatnonzero(states >= 0)
            edges, row = graph.edges_from(node[rows])
            row, target = rows[row], graph.target[edges]
            fits = (graph.state[target] == states[row]) & (graph.edge_action[edges] != STOP)
            fits &= graph.chance(edges, world[row]) > 0
            node[row[fits]] = target[fits]
            if (node[row[fits]] != target[fits]).any():
                return None
        return torch.from_numpy(graph.likelihood[node]).reshape(*shape, -1)

    def _may_have_learned(self, route: Tensor, stopped: bool) -> Options:
        """The same as a distribution."""
        if route.dim() == 1:
            path = route[route >= 0].numpy()
            forward = self._along(path, stops=stopped)
            if (step := len(forward.trellis.layers)) >= len(forward.messages):
                return Options(torch.ones(1, self.truth.shape[-1], dtype=torch.float64))
            likelihood = self.plan.graph.likelihood[forward.trellis.nodes[step]]
            share = forward.filtered(step, self.truth).sum(-2)
            return Options(torch.from_numpy(likelihood), share + ~share.any(-1, keepdim=True))
        shape = np.broadcast_shapes(route.shape[:-1], self.facts.shape)
        each = [
            TaskWalk(self.world, self.facts.take(shape, np.array(row)), 0)._may_have_learned(
                one, stopped
            )
            for row, one in enumerate(route.expand(*shape, -1).reshape(-1, route.shape[-1]))
        ]
        values, probs = (
            torch.nn.utils.rnn.pad_sequence(part, batch_first=True).unflatten(0, shape)
            for part in ([one.values for one in each], [one.probs for one in each])
        )
        return Options(values, probs)

    def _goal(self, states: np.ndarray) -> np.ndarray:
        """[row] the goal at each state, or one past the last."""
        goal = self.plan.table.goal[states]
        return np.where(goal >= 0, goal, len(self.world.places))

    def _simulate(self, walkers: Walkers) -> tuple[np.ndarray, Steps]:
        everyone = np.arange(len(walkers.node))
        facts = walkers.facts(everyone, ["truth", *self.plan.agent.keywords])
        plan = RationalPlan(self.plan.agent, self.plan.graph, facts)
        _, first, which = distinct(plan.description)
        which, parts = np.broadcast_to(which, everyone.shape), []
        for minds in batches(len(first), plan.policy_size):
            policies = plan.of_some(everyone.shape, first[minds]).policies(len(minds))
            rows = np.flatnonzero((which >= minds[0]) & (which <= minds[-1]))
            parts.append(_steps(plan, walkers, rows, policies, which - minds[0]))
        steps: Steps = []
        for step in range(max(map(len, parts))):
            walking, states = zip(*(part[step] for part in parts if step < len(part)), strict=True)
            steps.append((np.concatenate(walking), np.concatenate(states)))
        return self._goal(walkers.node), steps


def _steps(
    plan: RationalPlan, walkers: Walkers, rows: np.ndarray, policies: np.ndarray, mind: np.ndarray
) -> Steps:
    """Let some walkers act to the end, by policies [mind, aim, node, slot] and mind [walker]."""
    graph, aims, count = plan.graph, plan.aims, len(walkers.node)
    world = plan.table.as_worlds(plan.facts["truth"]).argmax(-1).expand(count).numpy()
    node = graph.roots[walkers.node[rows], world[rows]]
    if (node < 0).any():
        name = plan.table.names[walkers.node[rows[node.argmin()]]]
        raise SmtomError(f"A trip starts in the state {name}, which its true world never has.")
    aim = walkers.pick(rows, plan.first_aim.detach().expand(count, -1).numpy()[rows])
    steps: Steps = []
    while len(rows):
        if len(steps) == LONGEST_ROUTE:
            raise SmtomError(
                f"A simulated trip had not ended after {LONGEST_ROUTE:,} steps. Raise beta, let "
                "the agent gain by ending its trip, or give the task a deadline."
            )
        aim = aims.onward[graph.state[node], aim]
        if steps and plan.switching is not None:
            goal, subgoal = np.divmod(aim, aims.shape[1])
            chances = plan.switching.detach().expand(count, -1, -1).numpy()[rows, goal]
            stops = aims.arrived[graph.state[node], aim]
            aim = np.where(stops, goal, walkers.pick(rows, chances)) * aims.shape[1] + subgoal
        steps.append((rows, graph.state[node]))
        slot = walkers.pick(rows, policies[mind[rows], aim, node])
        goes_on = graph.action[node, slot] != STOP
        rows, node, aim, slot = (part[goes_on] for part in (rows, node, aim, slot))
        if len(rows):
            edges, row = graph.edges_from(node)
            outcome = edges - graph.first_edge[node[row]]
            chances = np.zeros((len(rows), outcome.max() + 1))
            is_chosen = graph.slot[edges] == slot[row]
            chances[row, outcome] = graph.chance(edges, world[rows[row]]) * is_chosen
            node = graph.target[graph.first_edge[node] + walkers.pick(rows, chances)]
            walkers.move(rows, graph.state[node])
    return steps
