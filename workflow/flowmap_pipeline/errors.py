"""The one error that is shown to users without a traceback."""


class InputError(Exception):
    """A fault in the user's files or settings. The message gives the cause and the remedy."""
