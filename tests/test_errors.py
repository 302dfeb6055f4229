import pytest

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
