import pytest

from smtom import read_log
from smtom.errors import SmtomError, SmtomWarning, on_command_line


@pytest.mark.parametrize("kind", [SmtomError, SmtomWarning])
@pytest.mark.parametrize(
    ("typed", "called"),
    [
        (
            "Choose another name, or pass --overwrite.",
            "Choose another name, or pass overwrite=True.",
        ),
        (
            "--hold-last is a share. Raise --particles.",
            "`hold_last` is a share. Raise `particles`.",
        ),
        ("Use --engine general, or --chains 4.", 'Use engine="general", or chains=4.'),
        ("As in --timezone Europe/Paris.", 'As in timezone="Europe/Paris".'),
        ("Pass --column agent=who-is-it. Or not.", 'Pass columns={"agent": "who-is-it"}. Or not.'),
        ("Run `amortize --resume` on a--b.csv.", "Run `amortize --resume` on a--b.csv."),
    ],
)
def test_an_option_is_named_in_the_callers_terms(kind, typed, called):
    assert str(kind(typed)) == called
    with on_command_line():
        assert str(kind(typed)) == typed


def test_a_warning_names_the_callers_line(world):
    rows = [{"agent": "ann", "path": path} for path in ([0, 1, 2, 3], [0, 3])]
    with pytest.warns(SmtomWarning, match="skipped 1") as caught:
        read_log(rows, world, skip_invalid=True)
    assert caught[0].filename == __file__
