"""`coalray review`: the page on which operators judge alarms."""

from coalray.errors import UserError


def review() -> None:
    """Open a page on which operators judge alarms."""
    raise UserError("The review page is not available yet.")
