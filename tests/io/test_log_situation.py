"""A log's times, covariates, truths and traits, and the trips of agents who decide on the way."""

import random
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch

from smtom import (
    Catalogue,
    SmtomError,
    SmtomWarning,
    WithinCategory,
    grid_world,
    log_frame,
    read_log,
    write_log,
)
from smtom.bdi.assumptions.policy import Policy
from smtom.bdi.simulate import draw

pytestmark = pytest.mark.filterwarnings("error::smtom.errors.SmtomWarning")


class Moody(WithinCategory):
    kind = "moody-in-logs"
    reads = ("desire", "belief", "time", "source", "mood", "taste")

    def traits(self, character):
        taste = dist.Normal(torch.zeros(2), 1.0).to_event(1)
        return {"mood": dist.Categorical(torch.ones(3)), "taste": taste}

    def covariates(self):
        return {"source": dist.Normal(0.0, 1.0)}  # It is also a heading for `from_node`.

    def weights(self, desire, belief, start, **read):
        return super().weights(desire, belief, start)


class Dawdler(Policy):
    kind = "dawdler-in-logs"
    pauses = True

    def logits(self, node, moves, **read):
        return torch.zeros(moves.shape, dtype=torch.float64)


GRID = "a.1.b\n..c.."
BLIND = grid_world(GRID, sight=None)
CLOSED = Catalogue(closed={"usual": [], "door": ["1"], "both": ["1", "c"]})
SEEING = grid_world(GRID, sight=1).replace(truth=CLOSED, beliefs=CLOSED)
MOODY = SEEING.replace(choice=Moody())
TRIP = {"agent": "ann", "path": [(0, 1), (0, 0)]}
FULL = TRIP | {"time": "2024-01-02T06:30:00-08:00", "source": 1.5, "really_closed": ["1"]}


def same(log, other):
    for (trips, labels), (true_trips, truth) in zip(log, other, strict=True):
        np.testing.assert_equal(list(trips.paths), list(true_trips.paths))
        for name in ("goals", "opens", "truth"):
            np.testing.assert_array_equal(getattr(trips, name), getattr(true_trips, name))
        assert trips.covariates.keys() == true_trips.covariates.keys()
        for name, values in trips.covariates.items():
            np.testing.assert_allclose(values, true_trips.covariates[name], rtol=1e-14)
        np.testing.assert_array_equal(labels.belief, truth.belief)
        np.testing.assert_equal(labels.traits, truth.traits)


def test_a_simulated_log_is_read_as_written_or_refused(source, tmp_path):
    log, rng = draw(MOODY, 4, [3, 2]).log(MOODY), random.Random(0)
    write_log(log, tmp_path / "written.jsonl", MOODY)
    same(read_log(tmp_path / "written.jsonl", MOODY), log)
    rows = log_frame(log, MOODY).to_dict("records")
    same(read_log(source(rows), MOODY), log)
    for _ in range(60):
        junk = rng.choice([None, "", "x", -1, 1e400, [], [[1], 2], ["x"], {"a": 1}, True, "[1"])
        with warnings.catch_warnings(action="ignore"), suppress(SmtomError):
            ((trips, _),) = read_log(source([rows[0] | {rng.choice([*rows[0]]): junk}]), MOODY)
            assert all(np.isfinite(trips.covariates[name]).all() for name in MOODY.fields)


def test_time_is_kept_on_the_local_clock(source):
    log = read_log(source([FULL]), MOODY)
    hours = (datetime(2024, 1, 2) - datetime(1970, 1, 1)).days * 24 + 6.5
    assert log[0].trips.covariates == {"time": hours, "utc_offset": -8, "source": 1.5}
    assert log_frame(log, MOODY)["time"][0] == FULL["time"]
    stamped = pd.DataFrame([FULL | {"time": pd.Timestamp(FULL["time"])}])
    same(read_log(stamped, MOODY), log)


@pytest.mark.parametrize("time", ["x", "2024-01-02", "1/2/2024 06:30", "06:30", 45000.5])
def test_an_unclear_time_matters_only_to_a_world_that_reads_it(time):
    assert read_log([FULL | {"time": time}], SEEING)[0].trips.covariates == {}
    with pytest.raises(SmtomError, match=r"ISO 8601|year first"):
        read_log([FULL | {"time": time}], MOODY, skip_invalid=True)


@pytest.mark.parametrize(
    ("text", "value"), [("1,5", 1.5), ("0,125", 0.125), ("TRUE", 1), ("−2", -2)]
)
def test_a_covariate_as_a_spreadsheet_writes_it(text, value):
    assert read_log([FULL | {"source": text}], MOODY)[0].trips.covariates["source"] == value


@pytest.mark.parametrize("closed", [["c", 1], "c;1", "['1', 'c']", "1.0, c"])
def test_the_truth_holds_for_its_spell(source, closed):
    given = [(1, closed), (1, None), (2, "none"), (3, "c")]
    rows = [TRIP | {"spell": spell, "Really closed": things} for spell, things in given]
    truth = read_log(source(rows), SEEING)[0].trips.truth
    assert truth.tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1], [1, 1, 0, 1]]


def test_a_truth_given_as_an_object_closes_only_what_is_true():
    trip = TRIP | {"really_closed": {"a": False, "c": True, "1": 1}}
    assert read_log([trip], SEEING)[0].trips.truth.tolist() == [[1, 1, 0, 0]]


def test_a_truth_is_needed_only_where_it_varies():
    assert read_log([TRIP], grid_world(GRID))[0].trips.truth.tolist() == [[1, 1, 1, 1]]
    with pytest.warns(SmtomWarning, match="row 0: really_closed is ignored"):
        assert read_log([FULL], BLIND)[0].trips.truth is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "1,500"}, "its source is '1,500'"),
        ({"really_closed": ["C"]}, "no place or barrier. Did you mean 'c'"),
        ({"really_closed": []}, "changes to .* within a spell"),
        ({"really_closed": None, "episode_idx": 0}, "has no really_closed"),
        ({"mood": 3}, "Give a class, 0 to 2"),
        ({"mood": 2}, "its mood was 1 and is now 2"),
        ({"taste": [1]}, r"of shape \(2,\)"),
        ({"belief_vector": [1, 1, 1]}, "4 places and barriers"),
    ],
)
def test_a_faulty_field_is_never_skipped(change, message):
    with pytest.raises(SmtomError, match=f"row 1: .*{message}"):
        read_log([FULL | {"mood": 1}, FULL | change], MOODY, skip_invalid=True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"source": "NA"}, "with no source"),
        ({"path": [(0, 1), (0, 2)], "arrived": False}, "using something really closed"),
        ({"path": [(1, 1), (1, 2)]}, "using something really closed"),
    ],
)
def test_a_skipped_trip_leaves_a_gap(change, reason):
    trip = FULL | {"really_closed": ["1", "c"]}
    with pytest.warns(SmtomWarning, match=f"1 {reason}"):
        ((trips, _),) = read_log([trip, trip | change, trip], MOODY, skip_invalid=True)
    assert trips.numbers.tolist() == [0, 2]


def test_any_trip_may_be_unarrived_and_a_belief_graded():
    trip = TRIP | {"belief_vector": [1, 0.25, 0, 1]}
    log = read_log([trip | {"arrived": False}, trip], BLIND)
    assert log[0].trips.goals.tolist() == [-1, 0]
    assert log_frame(log, BLIND)["belief_vector"][0] == [1, 0.25, 0, 1]


def test_who_decides_on_the_way_may_turn_back_or_pause():
    trip = FULL | {"path": [(0, 0), (0, 1), (0, 1), (0, 0)]}
    assert read_log([trip], SEEING)[0].trips.paths[0].tolist() == [0, 1, 0]
    ((trips, _),) = read_log([trip, FULL | {"path": [(0, 0)]}], SEEING.replace(policy=Dawdler()))
    assert [path.tolist() for path in trips.paths] == [[0, 1, 1, 0], [0]]
