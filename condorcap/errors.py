"""The one error that users are meant to see."""


class CondorcapError(Exception):
    """Bad usage or unreadable input. The text is one line that names the cause and the remedy."""
