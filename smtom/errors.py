"""The errors that a user can mend. The command line prints them without a traceback."""


class SmtomError(Exception):
    """Bad input or a refused request. The message gives the place and the mend."""


class ImpossibleTripError(SmtomError):
    """A trip to which the world gives probability zero."""


class UnsupportedError(SmtomError):
    """A combination of assumptions, or of a model and a question, that has no correct answer."""


class SmtomWarning(UserWarning):
    """Something that a user should know about a result that was still produced."""
