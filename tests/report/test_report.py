import codecs
import json
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from matplotlib.figure import Figure
from support.pages import chosen, mapped_goal, on_a_phone, section
from support.records import trip_rows

import smtom
from smtom.amortized.runs.run import Run, new_network
from smtom.bdi.logs import Agent, Labels
from smtom.bdi.presets.people import people_world
from smtom.cli.scores import print_comparison
from smtom.evaluation.attributions import attribute, truth
from smtom.evaluation.inference import records
from smtom.report import explorer, inference
from smtom.report.maps import draw_map
from smtom.report.page import Section, as_csv, write_report
from smtom.report.tables import further_grid

ODD = r"</script><b>$\oops$ & 食堂"


@pytest.fixture(scope="module")
def log(world):
    return smtom.simulate(world, agents=2, splits=["test_new_agent"])["test_new_agent"]


@pytest.fixture(scope="module")
def odd_world(world):
    places = replace(world.places, ids=(ODD, *world.places.ids[1:]))
    beliefs = smtom.Catalogue(closed={"none": []})
    return world.replace(places=places, characters={"any": smtom.Character()}, beliefs=beliefs)


@pytest.fixture
def odd_report(odd_world, tmp_path):
    log = smtom.read_log([{"agent": 0, "path": [0, 1, 2, 3]}], odd_world)
    draw_map((figure := Figure()).subplots(), odd_world)
    figure.suptitle(ODD)
    table = pd.DataFrame({"=a": [ODD, "=1+1", "-x", None], "b": [-1.5, 2, 3, np.nan]})
    goal = truth(odd_world, log).drop_vars(["closed", "desire"]).assign_coords(reveal=[1])
    goal["goal"] = ("trip", "reveal", "place"), np.zeros((1, 1, 6)) + np.eye(6)[0]
    trips = explorer.mapped_trips(odd_world, log, [goal, goal * np.nan], [0])
    listing = explorer.Listing(ODD, [replace(trips[0], name=ODD, note=ODD)])
    sides = [explorer.Side(ODD, "red"), explorer.Side("after", "blue")]
    sections = [
        Section(ODD, ODD, {"../Map": figure}, {"table": table}, {"Table": table}),
        Section("Trips", explorer=explorer.explorer(odd_world, sides, [listing])),
    ]
    return write_report(tmp_path / "odd", ODD, sections, answer=ODD)


def untrained(world, folder, model="context", recipe="online", seed=0):
    return Run(
        folder, new_network(world, smtom.Settings.choose(model, recipe, seed=seed)).eval(), []
    )


@pytest.fixture(scope="module")
def compared(world, run, log, tmp_path_factory):
    """Two runs on two splits, one of which has no labels, and the folder of their report."""
    folder = tmp_path_factory.mktemp("compared")
    logs = {"test_new_agent": log, "mine": [Agent(log[0].trips.select(np.arange(3)), Labels())]}
    runs = [run, untrained(world, folder / "other")]
    found = smtom.compare(runs, logs, posterior=smtom.Posterior(world, 50))
    return found, smtom.report_comparison(found, folder / "report")


def test_names_stay_text_in_figures_and_tables(odd_report):
    folder = odd_report.parent
    names = {path.name for path in folder.iterdir()}
    assert names == {"report.html", "map.svg", "table.csv", "table-2.csv"}
    assert [*ElementTree.parse(folder / "map.svg").getroot().itertext()].count(ODD) == 2
    table = pd.read_csv(folder / "table.csv")
    assert table["'=a"][:3].tolist() == [ODD, "'=1+1", "'-x"]
    assert table["b"][0] == -1.5
    shown, for_programs = ((folder / name).read_bytes() for name in ("table.csv", "table-2.csv"))
    assert shown == codecs.BOM_UTF8 + for_programs


@pytest.mark.parametrize(
    ("cell", "guarded"),
    [
        ("-1.5% [-2.0, 0.3] *", False),
        ("-0.2 ± 0.1 (3 runs)", False),
        ("-12%", False),
        ("-1+2", True),
        ("-1 [A1]", True),
    ],
)
def test_our_own_negative_numbers_get_no_apostrophe(cell, guarded):
    assert (b"'" in as_csv(pd.DataFrame({"a": [cell]}))) == guarded


def test_names_stay_text_in_a_browser(page, odd_report):
    page.goto(odd_report.as_uri())
    assert page.locator("b").count() == 0
    for selector in ("h1", "h2", "td", ".answer", ".note", ".first option", ".trip option"):
        assert ODD in page.locator(selector).all_text_contents(), selector
    assert any(
        text.startswith(ODD[:20]) for text in page.locator(".first text").all_text_contents()
    )
    assert page.locator(".second .hint").inner_text() == "No answer"


def test_overwriting_removes_only_the_earlier_reports_files(odd_report):
    folder = odd_report.parent
    (folder / "mine.csv").write_text("kept")
    with pytest.raises(smtom.SmtomError, match="pass overwrite=True"):
        write_report(folder, "Again", [])
    write_report(folder, "Again", [], overwrite=True)
    assert {path.name for path in folder.iterdir()} == {"report.html", "mine.csv"}


def test_the_map_shows_both_goal_distributions(page, compared, run, log, tmp_path):
    found, report = compared
    page.goto(shutil.copy(report, tmp_path / "alone.html").as_uri())
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.locator(".listing").select_option(index=1)
    page.select_option(".trip", label="trip 5")
    for side, observer in ((".first", found.posterior), (".second", run)):
        expected = attribute(observer, log[1:], [0.0, 0.75]).isel(trip=5)
        for slot, step in enumerate((0, 15)):
            page.locator(".reveal").fill(str(step))
            points = page.locator(".first .prefix").get_attribute("points").split()
            assert len(points) == expected.seen[slot]
            np.testing.assert_allclose(mapped_goal(page, side), expected.goal[slot], atol=0.003)


def test_a_page_opens_with_its_answer_and_explains_each_term_once(page, compared):
    found, report = compared
    page.goto(report.as_uri())
    asked = "split == 'test_new_agent' and method == 'posterior' and metric == 'top1'"
    top1 = found.rows.query(f"{asked} and reveal == 0.5")["value"].item()
    answer = page.locator("h1 + .answer").inner_text()
    assert f"{top1:.1%}" in answer
    paired = found.tables["differences"].query(
        "split == 'test_new_agent' and minus == 'posterior' and metric == 'top1' and reveal == 0.5"
    )
    nearest = re.search(r"(?:ahead of|behind) (\w+),", answer)[1]
    assert f"{100 * abs(paired.set_index('method').value[nearest]):.1f} points" in answer
    terms = page.locator("dt").all_text_contents()
    assert len(terms) == len(set(terms))
    assert {"prefix", "reveal", "spell", "PR-AUC", "bdi", "context"} <= set(terms)
    for term in ("prefix", "spell", "desire", "bdi"):  # Each is explained where it is first used.
        part = page.locator("header, section", has_text=re.compile(rf"\b{term}s?\b", re.I)).first
        assert term in part.locator("dt").all_text_contents()
    assert "posterior" in page.locator("header dt").all_text_contents()


def test_verbose_prints_every_table_within_the_screens_width(compared, capsys):
    print_comparison(compared[0], as_json=False, verbose=True)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100
    assert "Gap closed on test_new_agent" in printed
    assert "Differences on mine" in printed


def test_scores_of_traits_and_of_now_get_a_table():
    metrics = ["haste_mae", "mean_intention_kl_to_posterior", "desire_kl", "mean_kl_to_posterior"]
    rows = pd.DataFrame({"metric": metrics, "value": [0.1, 0.2, 0.3, 0.4], "method": "bdi"})
    grid = further_grid(rows.assign(reveal=np.nan, low=np.nan, high=np.nan))
    assert grid.to_dict("records") == [
        {"Method": "bdi", "haste: MAE from label": "0.100", "intention: KL from posterior": "0.200"}
    ]


def test_saved_figures_name_their_split_or_agent(compared, log):
    figures = {path.stem: path.read_text("utf-8") for path in compared[1].parent.glob("*.svg")}
    assert "on mine" in figures["top-1-by-reveal-on-mine"]
    (beliefs,) = (svg for name, svg in figures.items() if name.startswith("beliefs"))
    assert f"{log[0].trips.agent} in test_new_agent" in beliefs


def test_going_back_keeps_the_choices_and_their_content(page, compared):
    page.goto(compared[1].as_uri())
    goals = section(page, "Goals")
    goals.locator(".menu").select_option(label="mine")
    page.select_option(".trip", label="trip 7")
    page.select_option(".first select", label="context")
    before = mapped_goal(page, ".first")
    page.goto(goals.locator("a:visible", has_text="SVG").first.evaluate("(a) => a.href"))
    page.go_back()
    menus = goals.locator(".menu"), page.locator(".trip"), page.locator(".first select")
    assert [*map(chosen, menus)] == ["mine", "trip 7", "context"]
    np.testing.assert_allclose(mapped_goal(page, ".first"), before)
    link = goals.locator(".choice:visible a", has_text="CSV")
    assert link.get_attribute("href") == "goals-on-mine.csv"


def test_disagreements_lead_to_their_trips(page, compared):
    found, report = compared
    page.goto(report.as_uri())
    worst, table = found.tables["disagreements"], section(page, "Disagreements")
    for split, own in worst.groupby("split"):
        table.locator(".menu").select_option(label=split)
        assert table.locator("tr[data-link]:visible").count() == len(own)
        for number in (0, len(own) // 2, len(own) - 1):
            table.locator("tr[data-link]:visible").nth(number).click()
            row = own.iloc[number]
            assert chosen(page.locator(".trip")) == f"{row.agent}, trip {row.trip}"
            assert chosen(page.locator(".second select")) == row.method
            cells = page.locator(".numbers .pointed td").all_text_contents()
            assert cells[0].startswith(row.place)
            shown = cells[1:3] if row.forecast == "goal" else cells[3:5]
            shares = [float(cell.strip("%")) / 100 for cell in shown]
            assert shares == pytest.approx([row.posterior, row.probability], abs=0.001)
            bars = page.locator(".bars .pointed span").all_text_contents()
            assert bars == shown
            assert page.locator(".aim").input_value() == row.forecast
            assert 0 <= page.locator(".reveal").bounding_box()["y"] < 200


def test_a_row_leads_to_the_maps_controls_and_back(page, compared):
    page.goto(compared[1].as_uri())
    row = page.locator("tr[data-link]:visible").nth(2)
    row.focus()
    at_table = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    at_map = page.evaluate("scrollY")
    page.keyboard.press("Tab")
    assert page.evaluate("[document.activeElement.className, scrollY]") == ["listing", at_map]
    page.go_back()
    page.wait_for_function("(y) => scrollY === y", arg=at_table)
    assert at_table != at_map
    assert row.evaluate("(row) => row === document.activeElement")


# For each label on a map, whether it touches a circle, and whether its line starts at its place.
LABELS = """() => [...document.querySelectorAll(".panel text")].map((label) => {
    const [svg, box, line] = [label.closest("svg"), label.getBBox(), label.nextSibling];
    const at = (c) => ({ x: c.cx.baseVal.value, y: c.cy.baseVal.value, r: c.r.baseVal.value });
    const covered = [...svg.querySelectorAll(".mass")].map(at).some(({ x, y, r }) => Math.hypot(
        Math.max(box.x - x, 0, x - box.x - box.width),
        Math.max(box.y - y, 0, y - box.y - box.height)
    ) < r);
    const dots = [...svg.querySelectorAll(".place")];
    const own = at(dots.find((dot) => dot.textContent.startsWith(label.textContent)));
    return [covered, own.x === line.x1.baseVal.value && own.y === line.y1.baseVal.value];
})"""


def test_labels_name_their_own_circles_and_what_is_off_the_map_is_told(page, compared):
    page.goto(compared[1].as_uri())
    labels = []
    for _ in range(6):
        page.click(".next")
        labels += page.evaluate(LABELS)
    assert len(labels) > 20
    assert all(label == [False, True] for label in labels)

    page.evaluate("""() => {
        const root = document.querySelector(".first");
        const data = JSON.parse(document.querySelector(".explorer script").textContent);
        const [trip, [left, top]] = [data.listings[0].trips[0], data.places[0].at];
        data.things = data.places;
        const side = { colour: "red", shares: [400, 600, 0, 0, 0, 0] };
        mapPanel(root, data)({ trip, seen: 1 }, side, { left: left - 9, top: top - 9, side: 18 });
    }""")
    assert page.locator(".first .hint").inner_text().startswith("60% is on places off this map")


def test_timelines_give_their_values_and_play_can_be_paused(page, compared, world):
    found, report = compared
    page.clock.install(time="2024-01-01")
    page.goto(report.as_uri())
    page.clock.pause_at("2024-01-02")  # Or else a slow machine would play to the end unasked.
    cell = page.locator(".timelines figure", has_text="posterior").locator(".cell").nth(6 * 3)
    cell.hover()
    closed = found.attributions["test_new_agent"]["posterior"].closed.sel(place="cafe")[3]
    assert page.locator(".tooltip").inner_text() == f"cafe, trip 3: {closed:.1%} (posterior)"
    cell.click()
    assert chosen(page.locator(".trip")) == "trip 3"

    page.locator(".reveal").fill("14")
    page.get_by_role("button", name="Play").click()
    assert int(page.locator(".reveal").input_value()) >= 14  # It goes on from there.
    page.clock.run_for(5000)
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(500)
    page.get_by_role("button", name="Pause").click()
    paused = page.locator(".reveal").input_value()
    page.clock.run_for(1000)
    assert page.locator(".reveal").input_value() == paused != "0"
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(5000)
    assert page.locator("output").inner_text().startswith("100%")


def test_an_observer_keeps_its_colour(page, compared):
    page.goto(compared[1].as_uri())
    colours = set()
    for side in (".first", ".second"):
        page.select_option(f"{side} select", label="context")
        colours.add(page.locator(side).evaluate("(e) => e.style.getPropertyValue('--colour')"))
    svg = (compared[1].parent / "top-1-by-reveal-on-mine.svg").read_text("utf-8")
    legend = svg[svg.index('id="legend') : svg.index(">context<")]
    assert colours == {re.findall("stroke: (#[0-9a-f]{6})", legend)[-1]}


@pytest.mark.parametrize("size", [(390, 844), (800, 650)])
def test_a_small_window_has_readable_figures_and_bars_beside_the_slider(page, compared, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.goto(compared[1].as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    scales = page.locator("img:visible").evaluate_all(
        "(i) => i.map((e) => e.width / e.naturalWidth)"
    )
    assert min(scales) > 0.78
    page.locator(".explorer").evaluate("(element) => element.scrollIntoView()")
    for selector in (".reveal", ".bars", ".first svg"):
        box = page.locator(selector).bounding_box()
        assert 0 <= box["y"] <= size[1] - box["height"], selector


def test_a_phone_shows_whole_numbers_beside_their_names_and_a_tap_gives_a_value(page, compared):
    assert on_a_phone(page, compared[1]) > 5
    assert section(page, "Goals").locator(".more:visible").count() == 1
    page.locator(".timelines .cell").nth(6 * 3).tap()
    assert page.locator(".tooltip:visible").inner_text().startswith("cafe, trip 3: ")


@pytest.mark.usefixtures("blank_figures")
def test_any_agent_of_infer_can_be_looked_up(page, world, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "SLIDING_TRIPS", 3)
    log = smtom.simulate(world, agents=7, splits=["test_new_agent"])["test_new_agent"]
    log, observer = [agent.select(np.arange(3)) for agent in log], smtom.Posterior(world, 20)
    found = smtom.infer(observer, log, reveal=0.33)
    page.goto(smtom.report_inference(observer, log, found, tmp_path).as_uri())
    for number in (0, 6):
        page.locator(".listing").select_option(index=number)
        page.select_option(".trip", label="trip 2")
        own = found.isel(trip=found.agent.values == log[number].trips.agent).isel(trip=2)
        cells = page.locator(".numbers tr", has_text="diner").locator("td").all_text_contents()
        shares = [float(cells[column].strip("%")) / 100 for column in (1, 2, 4)]
        expected = [own[name].sel(place="diner") for name in ("goal", "closed", "desire")]
        np.testing.assert_allclose(shares, expected, atol=0.001)
        assert page.locator(".reveal").is_visible() == (number == 0)


def test_whatif_shows_the_most_changed_trips_and_whose_answer_is_which(
    page, world, run, log, tmp_path
):
    posterior = smtom.Posterior(world, 20)
    found = smtom.whatif(run, log[:1], close=["diner"], reveal=0.0, posterior=posterior)
    page.goto(smtom.write_whatif(found, world, log, tmp_path).as_uri())
    moved = abs(found.after - found.before).sum("place") / 2
    most = int(moved.argmax("trip"))
    assert page.locator("h1").inner_text() == "What if the agent believes closed “diner”?"
    answer = page.locator(".answer").inner_text()
    assert answer.startswith("The network bdi's")
    assert f"{moved.max():.0%} at most" in answer
    saved = pd.read_csv(tmp_path / "goal-probabilities.csv")
    assert set(saved.observer) == {"bdi"}
    assert saved.answered_by[::6].tolist() == found.answered_by.values.tolist()
    assert chosen(page.locator(".trip")).startswith(f"{log[0].trips.agent}, trip {most}:")
    assert chosen(page.locator(".second select")) == "bdi, after"
    np.testing.assert_allclose(mapped_goal(page, ".second"), found.after[most], atol=0.003)
    assert page.locator(".second .edited").count() == 1
    assert "dashed" not in page.locator("main").inner_text()
    (figure,) = tmp_path.glob(f"*trip-{most}-posterior-after.svg")
    words = " ".join(" ".join(ElementTree.parse(figure).getroot().itertext()).split())
    assert "posterior, after reinterpret: close diner" in words


@pytest.mark.usefixtures("blank_figures")
def test_whatif_pages_with_a_route_onward_and_with_no_answer(page, world, log, tmp_path):
    posterior, one = smtom.Posterior(world, 20), {"trip": 1, "question": "replan"}
    found = smtom.whatif(posterior, log[:1], want="food", **one)
    page.goto(smtom.write_whatif(found, world, log, tmp_path / "route").as_uri())
    assert "dashed" in page.locator("main").inner_text()

    found = smtom.whatif(posterior, log[:1], close=world.places.ids, **one)
    page.goto(smtom.write_whatif(found, world, log, tmp_path / "none").as_uri())
    assert page.locator(".answer").inner_text() == "No trip has an exact answer (no goal)."
    assert page.locator(".second .hint").inner_text() == "No answer"
    assert "dashed" not in page.locator("main").inner_text()


@pytest.mark.usefixtures("blank_figures")
def test_one_unlabelled_trip_under_way_still_gets_a_report(page, world, log, tmp_path):
    trips = log[0].trips.select(np.arange(1))
    begun = [Agent(replace(trips, agent=7, goals=np.array([-1])), Labels())]
    run, posterior = untrained(world, tmp_path, recipe="paper"), smtom.Posterior(world, 50)
    found = smtom.compare([run], {"mine": begun}, posterior=posterior)
    assert "kl_to_posterior" in set(found.rows["metric"])
    assert not {"top1", "closed_f1"} & set(found.rows["metric"])
    page.goto(smtom.report_comparison(found, tmp_path).as_uri())
    assert "may include later trips" in page.locator("header").inner_text()
    assert page.locator("output").inner_text().startswith("Not arrived")


class Hasty(smtom.Proportional):
    """A rule with a trait, which changes nothing."""

    kind = "hasty-in-a-report"
    reads = ("desire", "belief", "haste")

    def traits(self, character):
        return {"haste": dist.Categorical(torch.tensor([0.25, 0.75]))}

    def weights(self, desire, belief, start, haste):
        return desire * belief


@pytest.fixture(scope="module")
def discovery(world):
    """A trip that finds the cafe shut and goes on to the diner, and one that has not arrived."""
    world = world.replace(
        barriers={"gate": [[8, 9]]},
        beliefs=smtom.Catalogue(closed={"none": [], "both": ["cafe", "gate"]}),
        truth=smtom.Catalogue(closed={"both": ["cafe", "gate"]}),
        sight=smtom.RadiusSight(metres=0),
        choice=Hasty(),
        planner=smtom.Stepwise(temperature=20),
        moment=smtom.LiveMoment(),
    )
    both = {"agent_id": "ann", "really_closed": ["cafe", "gate"]}
    trips = [{"path": [0, 1, 2, 3, 7, 6, 10]}, {"path": [0, 4], "arrived": False}]
    return smtom.Posterior(world, 50, engine="general"), smtom.read_log(
        [both | trip for trip in trips], world
    )


@pytest.mark.usefixtures("blank_figures")
def test_the_page_shows_a_change_of_mind(page, discovery, tmp_path):
    posterior, log = discovery
    found = smtom.infer(posterior, log, reveal=[0.45, 0.6], now=True)
    page.goto(smtom.report_inference(posterior, log, found, tmp_path).as_uri())
    assert page.locator(".barrier.shut.unseen").count() == 1
    assert page.locator(".trip option").all_text_contents() == ["trip 0 ★", "trip 1"]
    assert page.locator(".belief", has_text="cafe (closed, not seen)").count() == 1
    page.locator(".reveal").press("ArrowRight")  # It opens just before the change.
    assert page.locator(".belief", has_text="cafe (closed, seen)").count() == 1
    for slot, (step, state) in enumerate([(9, "closed, not seen"), (12, "closed, seen")]):
        page.locator(".reveal").fill(str(step))
        own = found.isel(trip=0, reveal=slot)
        np.testing.assert_allclose(mapped_goal(page, ".first"), own.intention, atol=0.003)
        bar = page.locator(".belief", has_text=f"cafe ({state})").locator("span")
        assert bar.inner_text() == f"{own.closed_now.sel(thing='cafe'):.1%}"
        assert page.locator(".sighted").count() == 1 + slot  # Its own flat, and then the cafe.
    before, after = found.intention.sel(place="cafe")[0].values
    assert before > 0.5 > after == 0
    page.select_option(".aim", "goal")
    np.testing.assert_allclose(mapped_goal(page, ".first"), found.goal[0, 1], atol=0.003)

    page.click(".next")
    assert page.locator("output").inner_text().startswith("Not arrived")
    assert "closed, seen" in page.locator(".numbers tr", has_text="cafe").inner_text()
    assert page.locator(".traits tr", has_text="haste").count() == 1
    assert page.locator(".timelines .cell").count() == 7 * 2
    saved = pd.read_csv(tmp_path / "attributions.csv").query("place == 'gate'")
    np.testing.assert_allclose(
        saved["closed_now"], found.closed_now.sel(thing="gate").values.ravel()
    )
    assert saved["goal"].isna().all()
    assert pd.read_csv(tmp_path / "trait-haste.csv")["haste"].mean() == pytest.approx(0.5)


@pytest.mark.usefixtures("blank_figures")
def test_other_pages_and_pictures_take_barriers_and_traits(page, discovery, tmp_path):
    posterior, log = discovery
    world = posterior.world
    found = smtom.whatif(posterior, log, really_open=["gate"], question="replan", trip=0)
    page.goto(smtom.write_whatif(found, world, log, tmp_path / "whatif").as_uri())
    assert "gate (edited)" in page.locator(".first text").all_text_contents()
    assert "posterior, with no edit" in page.locator(".first option").all_text_contents()

    lines = tmp_path / "outside.jsonl"
    lines.write_text("\n".join(map(json.dumps, records(smtom.infer(posterior, log)))))
    found = smtom.compare([], {"mine": log}, posterior=posterior, predictions=[lines])
    page.goto(smtom.report_comparison(found, tmp_path / "compare").as_uri())
    page.locator("tr[data-link]").last.click()
    assert page.locator(".numbers .pointed").count() == 1

    picture = smtom.plot_trip(posterior, log, trip=0, reveal=[0.45, 0.6], now=True)._repr_svg_()
    assert "believes it: 100%" in picture
    assert "gate" in smtom.plot_beliefs(posterior, log)._repr_svg_()
    assert "gate" in smtom.show_world(world)._repr_svg_()


def test_elsewhere_has_a_share_but_no_spot_on_the_map(page, world, tmp_path):
    world = people_world(world.places.with_elsewhere(), timed=False)
    log = smtom.read_log([{"agent_id": "ann", "path": [0, 1, 2]}], world)
    posterior = smtom.Posterior(world, 20)
    with pytest.warns(smtom.SmtomWarning, match="learned nothing"):
        found = smtom.infer(posterior, log)
    page.goto(smtom.report_inference(posterior, log, found, tmp_path).as_uri())
    share = f"{found.goal.sel(place='elsewhere').item():.0%}"
    assert f"{share} is on “elsewhere”" in page.locator(".hint").inner_text()
    assert "elsewhere" not in page.locator(".first text").all_text_contents()
    assert f"elsewhere {share} (the goal)" in smtom.plot_trip(posterior, log)._repr_svg_()
    assert ">elsewhere<" not in smtom.show_world(world)._repr_svg_()


@pytest.mark.usefixtures("blank_figures")
def test_a_real_logs_page_has_verdicts_and_a_map_of_likes(page, world, tmp_path):
    preset = people_world(world.places, timed=True)
    log = smtom.read_log(trip_rows(preset, agents=6, trips=6), preset)
    fitted = preset.having_learned((t for t, _ in smtom.without_last(log, 0.5)), ["choice.counts"])
    posterior = smtom.Posterior(fitted)
    rows, liked = smtom.btom_bound(posterior, {"mine": log}), smtom.likes(posterior, log)
    page.goto(smtom.report_bound(rows, tmp_path, likes=liked, world=fitted).as_uri())
    assert re.search(r"points \(paired 95% interval", page.locator(".answer").inner_text())
    shown = section(page, "Calibration by reveal").locator("tr", has_text="posterior")
    verdicts = [r["verdict"] for r in rows.attrs["calibration_by_reveal"][-4:]]
    assert shown.locator("td:nth-child(3)").all_text_contents() == verdicts
    page.select_option(".atlas select", label="p3")
    desire = liked.query("agent == 'p3'").set_index("place").desire[list(world.places.ids)]
    np.testing.assert_allclose(mapped_goal(page, ".atlas"), desire, atol=0.003)


def test_areas_of_one_category_have_colours_of_their_own(world):
    places = smtom.Places.on_nodes(world.streets, [*"abc"], ["place"] * 3, [0, 5, 15])
    areas = {0: np.array([0, 1]), 1: np.array([5, 6]), 2: np.array([14, 15])}
    draw_map(axes := Figure().subplots(), people_world(replace(places, areas=areas)))
    assert len({tuple(dots.get_facecolor()[0]) for dots in axes.collections[:3]}) == 3


def test_one_call_plots_a_trip_and_one_an_agents_beliefs(world, log, tmp_path):
    posterior, agent = smtom.Posterior(world, 20), log[1].trips.agent
    found = smtom.infer(posterior, log[1:], reveal=0.25)
    figure = smtom.plot_trip(posterior, log, agent=agent, trip=4, reveal=0.25)
    areas = figure.axes[0].collections[0].get_sizes()
    np.testing.assert_allclose(areas / areas.sum(), found.goal[4])
    assert f"{agent}, trip 4" in figure._repr_svg_()

    figure = smtom.plot_beliefs(posterior, log[1:], out=tmp_path / "beliefs.pdf")
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    np.testing.assert_allclose(
        figure.axes[1].images[0].get_array(), found.closed.sel(place=names).T
    )
    assert (tmp_path / "beliefs.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(smtom.SmtomError, match="several agents"):
        smtom.plot_trip(posterior, log)
    with pytest.raises(smtom.SmtomError, match="no trip 99"):
        smtom.plot_trip(posterior, log[:1], trip=99)


def test_letters_that_the_font_lacks_give_one_warning_and_stay_in_svg(odd_world, tmp_path):
    with pytest.warns(smtom.SmtomWarning, match=r"\.svg") as caught:
        smtom.show_world(odd_world, tmp_path / "world.png")
    assert len(caught) == 1
    smtom.show_world(odd_world, tmp_path / "world.svg")
    assert ODD in ElementTree.parse(tmp_path / "world.svg").getroot().itertext()


def test_btom_bound_and_infer_draw_their_results(cli, world, world_file, log, tmp_path):
    smtom.write_log(log[:1], path := tmp_path / "log.jsonl", world)
    given = "--world", world_file, "--particles", 50, "--json", "--out"
    rows = json.loads(cli("btom-bound", "--data", path, *given, tmp_path / "bound").stdout)["rows"]
    saved = pd.read_csv(tmp_path / "bound" / "rows.csv")
    np.testing.assert_allclose(saved["value"], [row["value"] for row in rows])
    assert "oracle" in (tmp_path / "bound" / "top-1-by-reveal.svg").read_text("utf-8")

    last = json.loads(cli("infer", path, *given, tmp_path / "infer").stdout.splitlines()[-1])
    saved = pd.read_csv(tmp_path / "infer" / "attributions.csv").query("trip == 11")
    assert saved.set_index("place")["goal"].to_dict() == pytest.approx(last["goal"])
    assert len([*(tmp_path / "infer").glob("*.svg")]) == 2
    assert "--overwrite" in cli("infer", path, *given, tmp_path / "infer", fails=True).stderr
