import sys

import pytest

from smtom.cli import printing
from smtom.cli.printing import paragraphs, print_screen, table, wide_table
from smtom.evaluation import attributions


def fits(text):
    lines = text.splitlines()
    return len(lines) <= 45 and max(map(len, lines)) <= 100


@pytest.mark.parametrize("lay_out", [table, wide_table])
def test_a_wide_table_fits_and_loses_no_word(lay_out):
    rows = [[f"row{r}", *(f"{r}.{c}00 [0.{r}{c}, 1.{r}{c}]" for c in range(9))] for r in range(3)]
    text = lay_out(rows)
    assert fits(text)
    assert set(text.split()) == {word for row in rows for cell in row for word in cell.split()}


def test_a_share_stays_beside_its_place():
    cell = ", ".join(f"place_{number} {number}%" for number in range(30))
    lines = table([["a trip", cell, cell]]).splitlines()
    assert all(line.count("place_") == line.count("%") for line in lines)


def test_a_screen_keeps_its_beginning_and_its_ending(capsys):
    blocks = [paragraphs("word " * 60), table([[str(number)] for number in range(200)])]
    print_screen(blocks, ending=["A note."], verbose=False)
    brief = capsys.readouterr().out
    assert fits(brief)
    assert {"word", "20", "note.", "--verbose"} <= set(brief.split())
    print_screen(blocks, ending=["A note."], verbose=True)
    assert {"199", "note."} <= set(capsys.readouterr().out.split())
    print_screen(["All of it."], verbose=False)
    assert capsys.readouterr().out == "All of it.\n"


def test_messages_are_wrapped_on_a_terminal_alone_and_never_in_a_path(
    cli, world_file, tmp_path, monkeypatch
):
    log = tmp_path / "a folder of far too many words" / f"{'and-so-on-' * 10}.jsonl"
    log.parent.mkdir()
    log.write_text('{"agent_id": "ann", "path": [0, 99], "arrivd": true}')
    command = ["infer", str(log), "--world", str(world_file)]
    piped = cli(*command, fails=True).stderr
    assert [line.split(":")[0] for line in piped.splitlines()] == ["Warning", "Error"]

    monkeypatch.setattr(printing, "on_terminal", lambda: True)
    monkeypatch.setattr(sys, "argv", ["smtom", *command])
    shown = cli(*command, fails=True).stderr
    assert shown.split() == piped.split()
    assert shown.count(str(log)) == 2
    assert fits(shown.replace(str(log), ""))


def test_compare_answers_on_one_screen_and_draws_no_bar_into_a_pipe(cli, run, monkeypatch):
    real = attributions.tqdm
    monkeypatch.setattr(attributions, "tqdm", lambda *a, **k: real(*a, **k | {"delay": 0}))
    brief = cli("compare", run.path, "--agents", 1, "--particles", 20, "--no-report")
    assert brief.stdout.startswith("With 50% of a trip seen")
    assert fits(brief.stdout + paragraphs(*brief.stderr.splitlines()))  # The terminal wraps those.
    assert "\r" not in brief.stderr
