import gc
import importlib
import json
import pkgutil
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from support.pages import PATIENCE
from support.tabular import as_csv
from support.worlds import tiny_world

import smtom
from docs import samples
from smtom.amortized.settings import Settings
from smtom.amortized.training.loop import train
from smtom.cli import main
from smtom.io.text import opened
from smtom.io.worlds.file import save_world

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]

torch.set_num_threads(1)
# A module that is first imported during a test would keep whatever that test has patched,
# and its built-in kinds would be forgotten by a test that restores a registry.
for module in pkgutil.walk_packages(smtom.__path__, "smtom."):
    importlib.import_module(module.name)


def pytest_collection_modifyitems(items):
    """Mark the folders, files and tests that slow.txt lists, which `make quick` leaves out."""
    slow = tuple((Path(__file__).parent / "slow.txt").read_text().split())
    for item in items:
        if item.nodeid.startswith(slow):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Keep the garbage collector from walking through all that was imported, again and again."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SMTOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def world():
    return tiny_world()


@pytest.fixture(scope="session")
def world_file(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("world") / "tiny.toml"
    save_world(world, path)
    return path


@pytest.fixture(scope="session")
def run(world, tmp_path_factory):
    """An online BDIBottleneck, briefly trained on the tiny world."""
    return train(world, Settings.choose(steps=60), tmp_path_factory.mktemp("run"))


@pytest.fixture
def short_training():
    """For tests of what is done around training, and not of what a network learns."""
    with samples.short_training_logs():
        yield


@pytest.fixture
def blank_figures():
    """For tests that write a report, and look at none of its figures."""
    with samples.blank_figures():
        yield


@pytest.fixture
def saved(tmp_path):
    """Writes text to a file, compressed if its name says so."""

    def save(text, name="log.csv"):
        with opened(tmp_path / name, "wb") as file:
            file.write(text.encode())
        return tmp_path / name

    return save


@pytest.fixture(params=["csv", "jsonl", "frame", "records"])
def source(request, saved):
    """Makes a log of each format from a list of rows."""
    return {
        "csv": lambda rows: saved(as_csv(rows)),
        "jsonl": lambda rows: saved("\n".join(map(json.dumps, rows)), "log.jsonl"),
        "frame": pd.DataFrame,
        "records": list,
    }[request.param]


@pytest.fixture
def cli():
    """Runs a command, and checks that it succeeds or, with `fails`, ends in a plain error."""

    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return invoke


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A tab that must end with no error, and without having asked for any file but a page."""
    tab, troubles = browser.new_page(has_touch=True), []
    tab.set_default_timeout(PATIENCE)
    tab.on("pageerror", lambda error: troubles.append(error))
    tab.on("console", lambda message: troubles.append(message))
    tab.on("request", lambda r: r.url.startswith(("data:", "file:")) or troubles.append(r))
    yield tab
    tab.close()
    assert not troubles
