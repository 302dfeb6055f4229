"""The black box to match on real logs: gradient boosting on counts and distances.

Each pair of a prefix and a possible goal is a row, and a trip's odds are normalised over its goals.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from smtom import Attribution, OwnCounts, RouteCounts, Trips, World


def classifier() -> HistGradientBoostingClassifier:
    """The untrained model of every boosting baseline. Its constants are not tuned."""
    return HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_iter=150,
        min_samples_leaf=100,
        l2_regularization=10.0,
        max_features=0.4,
        early_stopping=False,
        random_state=0,
    )


class Boosting:
    """An observer that learns from some trips at some reveals.

    An agent's features come from its own earlier trips and from the other agents', in training as
    afterwards, so that no trip is counted in its own features.
    """

    name = "gradient boosting"

    def __init__(self, world: World, known: Sequence[Trips], reveals: Sequence[float]) -> None:
        self.world, self._known = world, known
        rows, right = [], []
        for trips in known:
            features = self._features(trips, trips.seen(reveals))
            allowed = np.broadcast_to(self._allowed(trips), features.shape[:-1])
            went = trips.goals[:, None, None] == np.arange(len(world.places))
            rows.append(features[allowed])
            right.append(np.broadcast_to(went, allowed.shape)[allowed])
        self._model = classifier().fit(np.concatenate(rows), np.concatenate(right))

    def __call__(self, trips: Trips, seen: np.ndarray) -> Attribution:
        features = self._features(trips, seen)
        chance = self._model.predict_proba(features.reshape(-1, features.shape[-1]))[:, 1]
        chance = chance.reshape(features.shape[:-1]) * self._allowed(trips)
        return Attribution(chance / chance.sum(-1, keepdims=True))

    def _allowed(self, trips: Trips) -> np.ndarray:
        return self.world.planner.allowed.numpy()[trips.starts, None]

    def _features(self, trips: Trips, seen: np.ndarray) -> np.ndarray:
        """[trip, reveal, place, feature]"""
        others = [known for known in self._known if known.agent != trips.agent]
        counts = RouteCounts(self.world, others)
        prior, evidence = counts.prior(trips), counts.evidence(trips, seen)
        before = [prior, OwnCounts(self.world, others).prior(trips), *self._history(trips, others)]
        during = [
            evidence - evidence.max(-1, keepdims=True),
            softmax(np.log(prior + 1e-30)[:, None] + counts.power * evidence, axis=-1),
            softmax(RouteCounts(self.world).evidence(trips, seen), axis=-1),
            *self._progress(trips, seen),
        ]
        columns = np.broadcast_arrays(*(feature[:, None] for feature in before), *during)
        return np.stack(columns, axis=-1, dtype=np.float32)

    def _history(self, trips: Trips, others: Sequence[Trips]) -> list[np.ndarray]:
        """[feature][trip, place or 1]"""
        places, hour = self.world.places, trips.covariates["time"] % 24
        every, origin = np.arange(len(places)), places.at_node[trips.starts]
        went, left = trips.goals[:, None] == every, origin[:, None] == every
        age = np.subtract.outer(np.arange(len(trips)), np.arange(len(trips)))
        earlier = (age > 0) * 1.0
        here = places.streets.metres[trips.starts]
        near = np.exp(-np.linalg.norm(here[:, None] - here, axis=-1) / 200)
        timely = np.exp(8 * (np.cos(np.subtract.outer(hour, hour) * np.pi / 12) - 1))
        recent = earlier * 0.9 ** age.clip(min=0)
        weights = earlier, recent, earlier * near, earlier * timely, earlier * near * timely
        own = [weight @ went for weight in (*weights, recent * near)]

        starts, goals = (
            np.concatenate([getattr(t, n) for t in others]) for n in ("starts", "goals")
        )
        around = np.exp(
            -np.linalg.norm(here[:, None] - places.streets.metres[starts], axis=-1) / 400
        )
        crowd = around @ (goals[:, None] == every)
        return [
            *own,
            *(counts / (counts.sum(-1, keepdims=True) + 0.1) for counts in (*own, crowd)),
            *((age == 1) @ went, (age == 1) @ left, recent @ left),
            (every == places.elsewhere)[None],
            *(hour[:, None], earlier.sum(-1, keepdims=True)),
        ]

    def _progress(self, trips: Trips, seen: np.ndarray) -> list[np.ndarray]:
        """[feature][trip, reveal, place or 1]"""
        streets, distance = self.world.streets, self.world.places.distance.clip(max=1e5)
        cuts = list(zip(trips.paths, seen - 1, strict=True))
        left = distance[[path[last] for path, last in cuts]]
        lately = distance[[path[(last - 3).clip(min=0)] for path, last in cuts]] - left
        lengths = [np.append(0, streets.lengths[streets.edges(path)]) for path in trips.paths]
        walked = np.array([own.cumsum()[n - 1] for own, n in zip(lengths, seen, strict=True)])
        walked, whole = walked[..., None], distance[trips.starts, None]
        gained = whole - left
        return [
            whole,
            left,
            lately,
            walked,
            walked - gained,
            gained / (walked + 50),
            seen[..., None],
        ]
