"""Running counts of where an agent has been, which are most of what its history says."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from smtom.amortized.networks.batches import History
from smtom.amortized.networks.layers import table
from smtom.bdi.maps.places import Places
from smtom.bdi.maps.streets import Streets

_LANDMARK = 32


class Counts(nn.Module):
    """Features of the goals and starts so far, in the whole log and in the present spell."""

    at_node: Tensor
    membership: Tensor

    def __init__(self, places: Places) -> None:
        super().__init__()
        self.register_buffer("at_node", torch.tensor(places.at_node), persistent=False)
        self.register_buffer("membership", places.membership.float(), persistent=False)
        self.width = 7 * len(places) + 2 * len(places.categories) + 3

    def visits(self, history: History) -> tuple[Tensor, Tensor]:
        """[agent, trip, place] one at each entry's goal, and one at its start if it arrived."""
        places = torch.arange(len(self.membership), device=history.goal.device)
        start = self.at_node[history.start].where(history.goal >= 0, -1)
        return (history.goal[..., None] == places).float(), (start[..., None] == places).float()

    def forward(self, history: History) -> Tensor:
        """[agent, trip, width]."""
        goal, start = self.visits(history)
        (goals, spell_goals), (starts, spell_starts) = totals(goal, history), totals(start, history)
        log_goals, log_spell_goals = goals.log1p(), spell_goals.log1p()
        features = [
            goal,
            log_share(goals),
            log_goals / 2,
            log_spell_goals,
            spell_goals.clamp(max=1),
            starts.log1p() - log_goals,
            spell_starts.log1p() - log_spell_goals,
            log_share(goals @ self.membership),
            (spell_goals @ self.membership).log1p(),
            goals.sum(-1, keepdim=True).log1p() / 2,
            spell_goals.sum(-1, keepdim=True).log1p() / 2,
            history.opens[..., None].float(),
        ]
        return torch.cat(features, -1)


class Landmarks(nn.Module):
    """Embeddings of the nodes that earlier trips passed or started on, and their running sums."""

    def __init__(self, streets: Streets, *, routes: bool, starts: bool) -> None:
        super().__init__()
        self.route = table(len(streets) + 1, _LANDMARK, 0.05) if routes else None
        self.start = table(len(streets) + 1, _LANDMARK, 0.05) if starts else None
        self.width = 2 * _LANDMARK * sum([routes, starts])

    def forward(self, history: History) -> list[Tensor]:
        """Features [agent, trip, ...], of `width` in all."""
        features = []
        if self.route:
            nodes = history.route.flatten(0, 1).long() + 1
            walked = functional.embedding_bag(nodes, self.route.weight, mode="sum", padding_idx=0)
            walked = walked.unflatten(0, history.goal.shape).tanh()
            features += [walked, totals(walked, history)[1].tanh()]
        if self.start:
            left, trips = self.start(history.start + 1), (history.start >= 0).cumsum(1)
            features += [left, left.cumsum(1) / (trips[..., None] + 1)]
        return features


def totals(values: Tensor, history: History) -> tuple[Tensor, Tensor]:
    """The running sums of values [agent, trip, width]: in the log, and in each question's spell."""
    trip = torch.arange(values.shape[1], device=values.device)
    opening = (trip * history.opens).cummax(1).values[..., None]
    log = values.cumsum(1)
    return log, log - log.gather(1, opening.expand_as(log))


def log_share(counts: Tensor) -> Tensor:
    """The log of smoothed counts [..., bin] over their mean."""
    return ((counts + 0.5) / (counts + 0.5).mean(-1, keepdim=True)).log()
