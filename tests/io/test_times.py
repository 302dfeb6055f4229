"""One reader of times serves traces and logs."""

import math

import pandas as pd
import pytest
from support.gps import TOWN, frame, walk
from test_log_files import CAFE, WORLD

from smtom import SmtomError, match_traces, read_log
from smtom.io.times import Clock

LOCAL = pd.Timestamp("2024-03-25 20:15:00Z").timestamp()
FORMS = {
    math.nan: [
        *("2024-03-25T20:15", "2024/3/25 20:15:00", "20240325201500", "25/03/2024 20:15"),
        *("3/25/24 8:15:00 PM", "25.03.2024 20:15:00", "25-03-2024 20:15", "25 Mar 2024 20:15"),
        *("March 25, 2024 8:15 pm", pd.Timestamp("2024-03-25 20:15")),
    ],
    0: ["2024-03-25 20:15:00 GMT", "20240325T201500Z", "Mon Mar 25 20:15:00 +0000 2024", LOCAL],
    7200: ["2024-03-25 20:15:00+02", "2024-03-25 20:15 UTC+2", "25/03/2024 20:15 GMT+02:00"],
}


@pytest.mark.parametrize(("offset", "forms"), FORMS.items())
def test_a_time_is_read_however_it_is_written_and_in_a_log_too(offset, forms):
    for form in forms:
        assert Clock()(form) == pytest.approx((LOCAL, offset, True), abs=0, nan_ok=True), form
        ((trips, _),) = read_log([CAFE | {"time": form}], WORLD)
        assert trips.covariates["time"] == LOCAL / 3600


@pytest.mark.parametrize(
    "text",
    [
        *("08:15", "now", "Mar 25 08:15", "March 2024 08:15", "2024-05-01+02:00", "24-03-25 08:15"),
        *("20240501111500123", "45376.5", "2024-25-03 08:15", "31/02/2024 08:15", "2024"),
    ],
)
def test_nothing_is_made_up_for_a_time_that_is_not_whole(text):
    with pytest.raises(SmtomError, match="the time is"):
        Clock()(text)


@pytest.mark.parametrize(("other", "month"), [("13/04/2024 08:00", 4), ("03/14/2024 08:00", 3)])
def test_the_whole_column_settles_whether_the_day_comes_first(source, other, month):
    rows = [CAFE | {"time": time} for time in ("03/04/2024 08:00", other)]
    hours = read_log(source(rows), WORLD)[0].trips.covariates["time"]
    assert pd.Timestamp(hours[0], unit="h").month == month


def test_dates_of_both_orders_are_refused():
    clock = Clock()
    clock("25/03/2024 08:00")
    with pytest.raises(SmtomError, match="month-first, but the others are day-first"):
        clock("03/26/2024 08:00")


def began(table, **options):
    return match_traces(table, graph=TOWN, timezone="Europe/Paris", **options).time[0]


def test_a_trace_may_have_two_columns_and_be_in_utc():
    table = frame(walk([0, 1, 2]), began="2024-05-06T08:00:00")
    two = table.assign(date="06/05/2024", time=table.time.dt.strftime("%I:%M:%S %p"))
    with pytest.raises(SmtomError, match='date_order="day-first"'):
        began(two)
    assert began(two, date_order="day-first") == began(table) == "2024-05-06T08:00:00+02:00"
    headed = table.rename(columns={"time": "Time (UTC)"})
    movebank = table.set_axis(
        ["individual-local-identifier", "timestamp", "location-lat", "location-long"], axis=1
    )
    assert {began(table, utc=True), began(headed), began(movebank)} == {"2024-05-06T10:00:00+02:00"}


def trips_at(times):
    return [CAFE | {"time": time} for time in times]


def test_a_spreadsheets_day_numbers_may_not_go_back(source):
    with pytest.raises(SmtomError, match=r"45378\.4 to 45376\.4.*Format the column as dates"):
        read_log(source(trips_at([45377.4, 45378.4, 45376.4])), WORLD)
    assert len(read_log(source(trips_at([45376.4, 45377.4])), WORLD)[0].trips) == 2
    seconds_of_the_day = [45377, 45100, 70000]
    assert len(read_log(source(trips_at(seconds_of_the_day)), WORLD)[0].trips) == 3
