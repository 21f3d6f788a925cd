"""The two ways a command ends badly without a traceback."""


class UserError(Exception):
    """A mistake that the user can mend. Its message names the cause and the fix."""


class StageError(Exception):
    """Work that was properly asked for and failed. Whatever finished beside it is kept."""
