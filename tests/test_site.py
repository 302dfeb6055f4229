"""The manual's site, opened from disk with no network."""

import re
import runpy
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from support.pages import PATIENCE

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    config = load_config(str(ROOT / "mkdocs.yml"), site_dir=str(folder))
    config.plugins.on_startup(command="build", dirty=False)
    build(config)
    return folder


@pytest.fixture
def tab(browser):
    opened, asked = browser.new_page(), []
    opened.set_default_timeout(PATIENCE)
    opened.on("request", lambda request: asked.append(request.url))
    yield opened
    opened.close()
    assert [url for url in asked if url.startswith("http")] == []


def test_the_search_works(site, tab):
    tab.goto((site / "index.html").as_uri())
    tab.get_by_role("textbox", name="Search").press_sequentially("Catalogue")
    tab.locator('.md-search-result__link[href*="#smtom.Catalogue"]').wait_for(state="attached")


def test_the_menu_works_by_keyboard_on_a_phone(site, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto((site / "index.html").as_uri())
    for key in ("Tab", "Tab", "Enter", "Tab"):  # The first stop is "Skip to content".
        tab.keyboard.press(key)
    assert tab.evaluate("!!document.activeElement.closest('.md-nav--primary')")
    for _ in range(12):  # The front page's own headings come first.
        if not tab.evaluate("document.activeElement.href?.includes('tutorials/')"):
            tab.keyboard.press("Tab")
    with tab.expect_navigation(url=re.compile("tutorials/")):
        tab.keyboard.press("Enter")


def test_the_reference_gives_constructors_and_pages_link_to_it(site):
    text = re.sub("<[^>]*>", "", (site / "reference.html").read_text("utf-8"))
    assert re.search(r"smtom\.Stepwise\(\*, temperature=10\.0", text)
    assert "The closed places of each belief." in text
    assert "Run.watch" in text
    assert "engine_for" not in text  # It is internal.
    assert 'href="reference.html#smtom.Catalogue"' in (site / "python.html").read_text("utf-8")


def test_the_reference_gives_every_argument_a_meaning():
    api = runpy.run_path(str(ROOT / "docs" / "api.py"))
    unexplained = [
        (name, argument.name)
        for name, called in api["callables"]()
        for argument in api["arguments"](called)
        if not argument.meaning
    ]
    assert unexplained == []


def test_no_formula_shows_a_backslash(site):
    pages = "".join(page.read_text("utf-8") for page in site.rglob("*.html"))
    formulas = re.findall("<math.*?</math>", pages, re.DOTALL)
    assert formulas
    assert [formula for formula in formulas if "\\" in formula or "&#x0005C;" in formula] == []
