"""Every kind of assumption under every command: a checked answer, or a refusal by name."""

import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from support.assumed import WORLDS

import smtom
from smtom.bdi.simulate import draw
from smtom.cli import main
from smtom.evaluation import checking, contracts
from smtom.evaluation.inference import records

NAMES = [
    *("habit", "time of day", "route temperature", "logistic normal", "favourite home"),
    *("covariate", "sight", "policy"),
]
REFUSALS = {
    ("route temperature", "fast"): "the trait 'route_temperature'",
    ("logistic normal", "fast"): "the trait 'taste'",
    ("favourite home", "fast"): "a start that reads desire",
    ("covariate", "fast"): "the trait 'wants'",
    ("policy", "fast"): "the policy Drifter",
    **{(name, "truth"): "No agent in this world can see the truth" for name in NAMES[:6]},
}
EFFORT = "--particles", 20


class Refused(Exception):
    pass


class Case:
    """A world file and a short log, with a method for each command."""

    def __init__(self, name, folder):
        self.world, self.folder = WORLDS[name](), folder
        self.log = draw(self.world, 2, [2, 1], seed=5).log(self.world)
        self.file, self.given = folder / "log.jsonl", ("--world", folder / "w.toml")
        smtom.save_world(self.world, folder / "w.toml")
        smtom.write_log(self.log, self.file, self.world)

    def run(self, *arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
        if result.exit_code:
            raise Refused(result.output)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def attributes(self, lines, observer, **options):
        """The command, on the saved files, says what Python says of the objects in memory."""
        found = smtom.infer(observer, self.log, **options)
        for line, expected in zip(lines, records(found), strict=True):
            assert line.keys() == expected.keys() >= {"goal", "closed", *self.world.traits}
            for name, value in expected.items():
                value = np.array(value) if isinstance(value, list) else value
                assert line[name] == pytest.approx(value, abs=1e-5), name
            assert sum(line["goal"].values()) == pytest.approx(1, abs=1e-5)

    def simulate(self):
        self.run("simulate", *self.given, "--agents", 1, "--out", self.folder / "data")
        ((trips, labels),) = smtom.read_log(self.folder / "data/test.jsonl", self.world)
        ((made, known),) = smtom.simulate(self.world, agents=1, splits=["test"])["test"]
        assert all(map(np.array_equal, trips.paths, made.paths))
        assert np.array_equal(trips.truth, made.truth)
        for name in self.world.fields:
            assert trips.covariates[name] == pytest.approx(made.covariates[name], abs=1e-6)
        for name in self.world.traits:
            assert labels.traits[name] == pytest.approx(known.traits[name])

    def infer(self):
        lines = self.run("infer", self.file, *self.given, *EFFORT, "--now", "--hindsight")
        self.attributes(lines, smtom.Posterior(self.world, 20), now=True, hindsight=True)
        for line in lines:
            assert sum(line["intention"].values()) == pytest.approx(1)
            assert sum(line["desire_hindsight"].values()) == pytest.approx(1)

    def fast(self):
        lines = self.run("infer", self.file, *self.given, *EFFORT, "--engine", "fast")
        self.attributes(lines, smtom.Posterior(self.world, 20, engine="fast"))

    def draws(self):
        out = self.folder / "draws.nc"
        chosen = "--agent", "agent_0", "--chains", 2, "--out", out
        self.run("draws", self.file, *self.given, *EFFORT, *chosen)
        with xr.open_dataset(out, group="posterior") as drawn:
            assert drawn.desire.sum("place").values == pytest.approx(1)
            assert all(drawn[trait].sizes["draw"] == 20 for trait in self.world.traits)

    def whatif(self):
        edit = "--desire", "library=1,kiosk=1e-9", "--open", "library", "--question", "replan"
        lines = self.run(
            "whatif", self.file, *self.given, *EFFORT, *edit, "--trip", 0, "--reveal", 0
        )
        for line in lines:
            assert line["after"]["library"] > max(line["before"]["library"], 0.7)

    def truth(self):
        edit = "--really-close", "library", "--trip", 0, "--reveal", 0
        for line in self.run("whatif", self.file, *self.given, "--particles", 500, *edit):
            assert line["after"]["library"] == 0 < line["before"]["library"]

    def fit(self):
        chosen = "--fix", "characters", "--draws", 16
        out = self.folder / "fitted.toml"
        (found,) = self.run("fit", self.file, *self.given, *chosen, "--out", out)
        fitted = smtom.load_world(out)
        for row in found["estimates"]:
            role, setting = row["parameter"].split(".")
            before, after = (getattr(getattr(w, role), setting) for w in (self.world, fitted))
            assert after == pytest.approx(row["value"], rel=1e-3)
            if role != "sight":  # Six trips may not tell one radius from another.
                assert after != pytest.approx(before, rel=1e-3)
        assert fitted.traits.keys() == self.world.traits.keys()

    def check(self):
        with pytest.MonkeyPatch.context() as patch:  # The same tests, on less.
            patch.setattr(checking, "_SPELLS", (1,))
            patch.setattr(checking, "_PARTICLES", 100)
            patch.setattr(contracts, "_DRAWS", 300)
            patch.setattr(contracts, "_PAIRS", 2)
            (found,) = self.run("check", *self.given, "--agents", 30, "--false-alarm", 0.001)
        assert {"engines", "posterior"} <= {row["part"] for row in found["rows"] if row["passed"]}

    def amortize(self):
        run = self.folder / "run"
        self.run("amortize", *self.given, "--steps", 2, "--no-score", "--out", run)
        lines = self.run("infer", self.file, "--run", run, "--uncorrected")
        self.attributes(lines, smtom.load_run(run), uncorrected=True)

    def compare(self):
        if not (run := self.folder / "run").exists():
            self.amortize()
        found = smtom.compare(
            smtom.load_run(run),
            {"test": self.log},
            posterior=smtom.Posterior(self.world, 20),
            reveals=[0.5],
            now=True,
        )
        scores = found.rows.query("method == 'bdi'").groupby("metric")["value"].first()
        own, exact = (found.attributions["test"][name] for name in ("bdi", "posterior"))
        arrived = np.concatenate([trips.goals >= 0 for trips, _ in self.log])
        apart = abs(own.goal - exact.goal).sum("place")[arrived].mean() / 2
        assert 0 < scores["tv_to_posterior"] == pytest.approx(float(apart), rel=1e-4)
        for name in ("closed_now", *self.world.traits):
            error = float(abs(own[name] - exact[name]).mean())
            assert 0 < scores[f"{name}_mae_to_posterior"] == pytest.approx(error, rel=1e-4)


@pytest.fixture(scope="module", params=NAMES)
def named(request, tmp_path_factory):
    return request.param, Case(request.param, tmp_path_factory.mktemp("case"))


@pytest.mark.filterwarnings("ignore::smtom.errors.SmtomWarning")
@pytest.mark.parametrize(
    "command",
    [
        "simulate",
        "infer",
        "fast",
        "draws",
        "whatif",
        "truth",
        "fit",
        "check",
        "amortize",
        "compare",
    ],
)
@pytest.mark.usefixtures("short_training")
def test_a_command_answers_or_refuses_by_name(named, command):
    name, case = named
    if (name, command) in REFUSALS:
        with pytest.raises(Refused, match=REFUSALS[name, command]):
            getattr(case, command)()
    else:
        getattr(case, command)()
