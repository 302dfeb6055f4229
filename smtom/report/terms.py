"""The words that results use, each with what a newcomer needs to know of it."""

import re
from collections.abc import Iterable

METHODS = {
    "visit-frequency": "10 of the agent's other trips, and nothing of this one",
    "markov": "where everyone went next from the same place, and nothing of the agent or the route",
    "own-counts": "where the agent went before from the same place, and nothing of the route",
    "route-counts": "where the agent went before by start and hour, and where each edge has led",
    "informed": "10 other trips and the prefix; the paper's approximate bound",
    "marginals": "the posterior's expected desire and P(open), and the prefix",
    "posterior": "earlier trips, spells and the prefix; the bound for that, if the world is right",
    "oracle": "the true desire and belief, and the prefix; the bound for any observer",
    "constant": "only the population's closure rates and mean desire",
}
TERMS = {
    **{name: f"an observer that knows {knows}" for name, knows in METHODS.items()},
    "posterior": "Bayes' rule applied to the world's own model, given earlier trips and the "
    "prefix; if the world is right, no observer with that evidence does better on average",
    "observer": "anything that watches trips and says where they lead: a formula, or a network",
    "node": "a point of the map at which a path can turn",
    "fix": "one position that a GPS device recorded, with its time",
    "paired": "worked out from two observers' difference on the same trips",
    "nat": "the unit of natural logarithms of probabilities; 0.1 nats is a factor of 1.1",
    "prefix": "the part of a trip that the observer has seen",
    "reveal": "the share of a trip's nodes that the observer is shown",
    "spell": "a stretch of an agent's trips, such as a week's, at whose start it takes up a "
    "fresh belief about what is closed",
    "desire": "how much the agent likes each place, as shares that sum to 100%",
    "intention": "where the agent is heading for now; it may yet end at another place",
    "elsewhere": "the goal of a trip that ends at none of the listed places",
    "split": "a set of agents and trips that is scored on its own",
    "test_new_agent": "the split whose agents no network has met in training",
    "misspecified": "not drawn from the posterior's prior, so the posterior is no bound there",
    "top-1": "how often the place given the most probability is the true goal",
    "log loss": "minus the log of the probability given to the true goal; lower is better, and "
    "one probability of zero makes it infinite",
    "KL": "Kullback–Leibler divergence, in nats; 0 when two distributions agree",
    "total variation": "the share of probability that must move to make two distributions agree",
    "MAE": "mean absolute error",
    "guide": "a network's distribution over an agent's whole mind",
    "F1": "the harmonic mean of precision and recall, calling a place closed above 1/6",
    "PR-AUC": "average precision in ranking the places believed closed; higher is better",
    "Brier": "the mean squared error of P(believed closed); lower is better",
    "Monte Carlo error": "how far sampling is expected to leave an answer from the exact one",
}
_NETWORKS = {
    "bdi": "the trained neural network, which estimates a belief and a desire and predicts the "
    "goal from those",
    "aux": "a trained neural network that estimates beliefs and desires on the side, and does not "
    "predict the goal from them",
    "context": "as the name of an observer, a trained neural network that sees earlier trips, but "
    "estimates no belief or desire",
    "goal": "as the name of an observer, a trained neural network that sees the prefix alone",
}


def network_term(model: str) -> str:
    """What a run of a model is."""
    return _NETWORKS.get(model, "a trained neural network")


def observer_terms(name: str) -> dict[str, str]:
    """The explanation of an observer's name, if it is a network's."""
    return {} if name in TERMS else {name: network_term(name)}


def terms_in(text: str, terms: Iterable[str]) -> list[str]:
    """Those of some terms that a text uses, in the order in which it first uses them."""
    found = {t: re.search(rf"\b{re.escape(t)}(e?s)?(?![\w-])", text, re.IGNORECASE) for t in terms}
    first = {term: match.start() for term, match in found.items() if match}
    return sorted(first, key=first.__getitem__)
