import re

import pytest

from docs.run import PAGES, pictures, run

NUMBER = re.compile(r"-?\d+\.\d+")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_what_its_code_prints_and_draws(page, tmp_path):
    shown, made = page.read_text("utf-8"), run(page, tmp_path)
    assert NUMBER.sub("#", made).split() == NUMBER.sub("#", shown).split()
    # Sampling and training differ a little between machines.
    expected = pytest.approx([*map(float, NUMBER.findall(shown))], rel=0.2, abs=0.05)
    assert [*map(float, NUMBER.findall(made))] == expected
    assert all((tmp_path / picture.name).stat().st_size for picture in pictures(page))
