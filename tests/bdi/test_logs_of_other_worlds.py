import pytest

import smtom


@pytest.mark.parametrize(
    "layout",
    ["A..B\n....\nC..D", "B.A\n...\nC.D", "A.B\n...\nC.E"],
    ids=["another map", "places swapped", "a place renamed"],
)
def test_one_unfinished_trip_of_another_world_is_refused(layout):
    own, other = smtom.grid_world("A.B\n...\nC.D", sight=None), smtom.grid_world(layout, sight=None)
    read = smtom.read_log([{"agent": "ann", "path": [(0, 0), (0, 1)], "arrived": False}], own)
    simulated = smtom.simulate(own, agents=1, splits=["test"])["test"]
    for log in (read, simulated):
        with pytest.raises(smtom.SmtomError, match="another map or other places"):
            smtom.infer(smtom.Posterior(other, 10), log)
        with pytest.raises(smtom.SmtomError, match="another map or other places"):
            smtom.Posterior(other, 10)(log[0].trips, log[0].trips.seen([1]))
    other_minds = own.replace(beliefs=smtom.IndependentClosures())
    assert smtom.infer(smtom.Posterior(other_minds, 10), read).sizes["trip"] == 1
