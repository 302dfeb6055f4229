"""The table of each agent's favourite places."""

import pandas as pd

from smtom.report.people import likes_section


def test_agents_may_have_been_to_different_numbers_of_places():
    rows = [("ann", "work", 9, 1.0), ("bo", "gym", 3, 0.75), ("bo", "work", 1, 0.25)]
    likes = pd.DataFrame(rows, columns=["agent", "place", "trips", "desire"]).assign(low=0, high=1)
    table = likes_section(likes, None).tables["Favourite places"]
    assert table["Rank 1"].tolist() == ["work: 100% [0, 100]", "gym: 75% [0, 100]"]
    assert table["Rank 2"].tolist() == ["", "work: 25% [0, 100]"]
