"""How the driver and a trainer's workers talk: through small files in the trainer's scratch folder.

Ray Train gives a driver no way to send anything to a running worker, or to hear from it.
"""

import time
import uuid
from dataclasses import dataclass
from typing import ClassVar

from coalray.store.folder import Folder
from coalray.store.manifest import Document

_POLL_SECONDS = 0.1


class Ready(Document):
    """The workers have started, or have ended a job, and ask what to train."""

    FILE: ClassVar[str] = "ready.json"

    token: str
    failure: str | None = None
    """Why the last job failed, if it failed in a way that a restart cannot mend."""


class JobOrder(Document):
    FILE: ClassVar[str] = "order.json"

    token: str
    """The token of the request that this answers."""
    job: int | None
    """The index of the job to train, or None if the workers should end."""
    seconds: float | None = None
    """How long a job that runs by the clock may train."""
    least_seconds: float = 0


@dataclass(frozen=True)
class Mailbox:
    folder: Folder

    def ask(self, failure: str | None) -> JobOrder:
        """Tell the driver that the workers are free, and wait for its answer."""
        token = uuid.uuid4().hex
        Ready(token=token, failure=failure).save(self.folder)
        while True:
            answer = JobOrder.find(self.folder)
            if answer and answer.token == token:
                return answer
            time.sleep(_POLL_SECONDS)

    def latest_request(self) -> Ready | None:
        return Ready.find(self.folder)

    def answer(self, order: JobOrder) -> None:
        order.save(self.folder)
