"""Local processes, and a real Dask cluster on loopback, against work done in this process."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import pytest
import xarray as xr
from filelock import FileLock
from joblib import parallel_config
from support.worlds import tiny_world

from smtom import workers as module
from smtom.amortized.networks.wiring import MODELS
from smtom.amortized.settings import Settings
from smtom.amortized.training import loop as training
from smtom.amortized.training.sweep import Job, train_many
from smtom.bdi.assumptions.choice import ChoiceRule
from smtom.bdi.simulate import draw
from smtom.btom.posterior import Posterior
from smtom.errors import SmtomError, SmtomWarning
from smtom.evaluation.attributions import attribute
from smtom.plugins import load_plugin
from smtom.workers import Workers

ROOT = Path(__file__).parents[1]
PLUGIN = """
from functools import cached_property
from smtom.amortized.networks.wiring import BDIBottleneck
from smtom.bdi.assumptions.choice import ChoiceRule

class Keen(ChoiceRule):
    kind = "keen"
    power: float = 2.0

    @cached_property
    def exponent(self):
        return self.power

    def weights(self, desire, belief, start):
        return desire**self.exponent * belief

    def slip(self):
        return self.power / 0

class Forgetful(BDIBottleneck):
    name = "forgetful"
    belief_from = ("recent",)
"""
SLIP = r"plugin\.py, line 18: the plugin failed with ZeroDivisionError"


@pytest.fixture
def plugged(tmp_path):
    """A world with a plugin's choice rule. The plugin's file is gone, as on another machine."""
    path = tmp_path / "plugin.py"
    path.write_text(PLUGIN)
    plugin = load_plugin(path)
    path.unlink()
    yield tiny_world(choice=plugin.Keen(power=1.5))
    del MODELS["forgetful"], ChoiceRule.kinds["keen"]


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(stack, folder, *arguments, **options):
    """A Python process with its own working, scratch and cache folders, killed with the stack."""
    folder.mkdir()
    own = {"SMTOM_CACHE": str(folder), "TMPDIR": str(folder), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, *map(str, arguments)]
    process = stack.enter_context(
        subprocess.Popen(command, cwd=folder, env=os.environ | own, **options)
    )
    stack.callback(process.kill)
    return process


def jobs_in(folder, world):
    plans = [
        Settings.choose("forgetful", steps=3),
        Settings.choose("goal", "paper", steps=2, agents=2),
    ]
    return [Job(world, settings, folder / settings.model) for settings in plans]


def contents(runs):
    """Every file of some runs, but for the curve, which has times, and its digest."""
    paths = [path for run in runs for path in run.path.glob("[!.]*")]
    found = {p.parts[-2:]: p.read_bytes() for p in paths if p.name != "training.json"}
    return {key: re.sub(rb'"training.json": "\w+"', b"", content) for key, content in found.items()}


def test_local_processes_give_the_serial_results(plugged, tmp_path):
    log, posterior = draw(plugged, 5, [3, 3]).log(plugged), Posterior(plugged, particles=50)
    xr.testing.assert_identical(
        attribute(posterior, log, workers=Workers(2)), attribute(posterior, log)
    )
    choice, planner, beliefs = (
        load_plugin(ROOT / f"examples/{name}.py") for name in ("decisive", "compass", "walk_past")
    )
    own = plugged.replace(
        choice=choice.Decisive(own_category=0.3),
        planner=planner.Compass(temperature=40),
        beliefs=beliefs.WalkPast(closed=plugged.beliefs.closed),
    )
    log, posterior = draw(own, 2, [4]).log(own), Posterior(own, 100)
    assert attribute(posterior, log, workers=Workers(2)).equals(attribute(posterior, log))
    apart = train_many(jobs_in(tmp_path / "apart", plugged), Workers(2))
    assert contents(apart) == contents(train_many(jobs_in(tmp_path / "here", plugged)))
    with pytest.raises(SmtomError, match=SLIP):
        list(Workers(2).map(plugged.choice.slip, [()]))
    with pytest.raises(SmtomError, match="worker process died"):
        list(Workers(2).map(os._exit, [(1,)]))


def test_a_cluster_gives_the_serial_results_though_a_worker_is_killed(
    plugged, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    log, posterior = draw(plugged, 12, [3, 3]).log(plugged), Posterior(plugged, particles=50)
    expected, here = attribute(posterior, log), train_many(jobs_in(tmp_path / "here", plugged))
    card, victim = tmp_path / "scheduler.json", tmp_path / "victim"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", card]

    class Stalling:
        """The first worker to meet one agent says who it is, and waits to be killed."""

        name, world = posterior.name, plugged

        def __call__(self, trips, seen):
            if trips.agent == "agent_6" and not victim.exists():
                victim.write_text(str(os.getpid()))
                time.sleep(600)
            return posterior(trips, seen)

    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        scheduler = start(stack, tmp_path / "s", "-m", "dask", "scheduler", "--port", 0, *local)
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        cluster = Workers(scheduler=json.loads(card.read_text())["address"])
        with pytest.warns(SmtomWarning, match="no workers yet"):
            assert list(cluster.map(abs, [])) == []
        worker = ["-m", "dask", "worker", "--no-nanny", "--nthreads", 1, *local]
        started = {p.pid: p for p in (start(stack, tmp_path / n, *worker) for n in "ab")}
        with module._connect(cluster.scheduler) as client:
            client.wait_for_workers(2, timeout=180)

        # One run is interrupted here first, and the cluster takes it up from its checkpoint.
        jobs, step = jobs_in(tmp_path / "far", plugged), training._step
        with monkeypatch.context() as patch:
            patch.setattr(training, "_step", lambda *a: 1 / (2 - a[2].done) and step(*a))
            with pytest.raises(ZeroDivisionError):
                train_many(jobs[:1], checkpoint_seconds=0)
        assert contents(train_many(jobs, cluster, resume=True)) == contents(here)

        found = thread.submit(attribute, Stalling(), log, workers=cluster)
        wait_until(lambda: found.done() or (victim.exists() and victim.read_text()))
        started[int(victim.read_text())].kill()
        xr.testing.assert_identical(found.result(180), expected)

        # Tiny tasks come back in order, from an endless supply.
        tiny = cluster.map(abs, ((-n,) for n in count()))
        assert list(islice(tiny, 6000)) == list(range(6000))
        with pytest.raises(SmtomError, match="1 or more"):
            list(cluster.map(Workers, [(0,)]))
        with pytest.raises(SmtomError, match=SLIP):
            list(cluster.map(plugged.choice.slip, [()]))
        with monkeypatch.context() as patch:
            patch.setattr(module, "version", lambda _: "0.0")
            with pytest.raises(SmtomError, match=r"Install 0\.0 there"):
                list(cluster.map(abs, [(1,)]))
        with pytest.raises(FileNotFoundError):  # A task's own failure is not the scheduler's.
            list(cluster.map(os.stat, [(tmp_path / "absent",)]))

        # The scheduler goes while one caller is waiting for a result, and two others are not.
        # One of those comes back at once, and one when Dask has given up reconnecting.
        late, client = cluster.map(abs, zip(count())), module._connect(cluster.scheduler)
        with monkeypatch.context() as patch:
            patch.setattr(module, "_connect", lambda _: client)
            next(late)
        victim.unlink()
        waiting = thread.submit(attribute, Stalling(), log, workers=cluster)
        wait_until(lambda: waiting.done() or victim.exists())
        scheduler.kill()
        scheduler.wait()
        for finish in (lambda: list(tiny), lambda: waiting.result(120)):
            with pytest.raises(SmtomError, match="was lost"):
                finish()
        wait_until(lambda: client.status == "closed")
        with pytest.raises(SmtomError, match="was lost"):
            list(late)


@pytest.mark.skipif(os.name != "posix", reason="Workers watch their parent's id.")
def test_busy_and_idle_workers_stop_when_their_parent_is_killed(tmp_path):
    script = """
import time, filelock, pathlib
from smtom.workers import Workers
def hold():
    with filelock.FileLock("lock"):
        pathlib.Path("held").touch()
        time.sleep(120)
list(Workers(2).map(hold, [()]))
"""
    with ExitStack() as stack:
        parent = start(stack, tmp_path / "parent", "-c", script, stdout=subprocess.PIPE)
        wait_until((tmp_path / "parent/held").exists)
        parent.kill()
        parent.communicate(timeout=60)  # The pipe stays open for as long as any worker lives.
    with FileLock(tmp_path / "parent/lock", timeout=60) as lock:
        assert lock.is_locked


def test_an_unusable_scheduler_is_refused_before_training(cli, tmp_path, monkeypatch):
    def refusal(address, *more):
        out = ["--out", tmp_path / "run"]
        return cli("amortize", *out, "--scheduler", address, *more, fails=True).stderr

    with socket.socket() as ours:  # Bound, so that nothing else is there, but not listening.
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "not both" in refusal(address, "--jobs", 2)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "distributed", None)
            assert ".[cluster]" in refusal(address)
        pytest.importorskip("distributed")
        monkeypatch.setattr(module, "_CONNECT_SECONDS", 0.2)
        assert "No Dask scheduler answers" in refusal(address)
        assert "No Dask scheduler answers" in refusal(address.replace("tcp", "nonsense"))
    assert not (tmp_path / "run").exists()


def test_jobs_are_local_processes_whatever_joblib_is_told():
    with parallel_config(backend="threading"):
        assert os.getpid() not in set(Workers(2).map(os.getpid, [(), ()]))


def test_a_cluster_that_is_short_of_memory_gives_an_error(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(module, "_PAUSED_SECONDS", 0.5)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, processes=False, memory_limit="10MB", **local
    ) as own:
        wait_until(lambda: not own.scheduler.running)
        with pytest.raises(SmtomError, match="for lack of memory"):
            list(Workers(scheduler=own.scheduler_address).map(abs, [(1,)]))
