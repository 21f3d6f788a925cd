"""Notices a new model in the folder that `coalray serve` or `coalray watch` was given."""

import threading
from collections.abc import Callable

from coalray.errors import UserError
from coalray.inference.card import ModelCard, find_model
from coalray.store import layout
from coalray.store.address import open_folder

POLL_SECONDS = 2.0
_EAGER_POLLS, _POLLS_BETWEEN_LATE_TRIES = 5, 15
_CARD_FILES = ModelCard.FILE, f"{layout.MODEL}/{ModelCard.FILE}"


def follow_model(
    address: str,
    switch_to: Callable[[ModelCard], None],
    warn: Callable[[str], None],
    stopping: threading.Event,
) -> None:
    """Call `switch_to` with the model's card at the first poll, and whenever its file changes.

    A card grows with the training set to megabytes, so a poll asks only for its stamp. If the
    switch fails it is tried again, since the model may be only half copied. After a few polls
    with the same card the tries become rare, because loading a model takes the cores from the one
    in use. `warn` is given the cause once, and not at every try.
    """
    settled_stamps, tried_stamps, last_cause = None, None, None
    polls_since_new = 0
    while not stopping.wait(POLL_SECONDS):
        try:
            folder = open_folder(address)
            stamps = [folder.stamp(name) for name in _CARD_FILES]
            if stamps != settled_stamps:
                polls_since_new = polls_since_new + 1 if stamps == tried_stamps else 0
                # After a failed switch, even the earlier card must be switched to again.
                settled_stamps, tried_stamps = None, stamps
                if polls_since_new > _EAGER_POLLS and polls_since_new % _POLLS_BETWEEN_LATE_TRIES:
                    continue
                _, card = find_model(folder)
                switch_to(card)
                settled_stamps = stamps
            last_cause = None
        except (UserError, RuntimeError) as error:  # Ray Serve raises RuntimeError.
            cause = str(error).partition("\n")[0]
            if cause != last_cause:
                warn(cause)
            last_cause = cause
