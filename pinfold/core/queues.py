"""Messages that the user sends while the model works."""

from typing import Literal

from pinfold.core.events import Emit, QueueUpdate
from pinfold.core.messages import UserMessage, text_of

QueueMode = Literal["all", "one-at-a-time"]


class Queue:
    def __init__(self, owner: "Queues", mode: QueueMode) -> None:
        self.mode = mode
        self.messages: list[UserMessage] = []
        self._owner = owner

    def put(self, message: UserMessage) -> None:
        self.messages.append(message)
        self._owner.announce()

    def take(self) -> list[UserMessage]:
        """What the next turn gets: the oldest message, or in mode `all` every one."""
        count = len(self.messages) if self.mode == "all" else 1
        taken, self.messages = self.messages[:count], self.messages[count:]
        if taken:
            self._owner.announce()
        return taken

    def texts(self) -> list[str]:
        return [text_of(message.content) for message in self.messages]


class Queues:
    """Steering goes in before the next request; a follow-up, once the model would stop."""

    def __init__(
        self,
        emit: Emit,
        steering: QueueMode = "one-at-a-time",
        follow_up: QueueMode = "one-at-a-time",
    ) -> None:
        self.steering = Queue(self, steering)
        self.follow_up = Queue(self, follow_up)
        self._emit = emit

    def __len__(self) -> int:
        return len(self.steering.messages) + len(self.follow_up.messages)

    def take(self, *, would_stop: bool) -> list[UserMessage]:
        """The messages for the next turn."""
        return self.steering.take() or (self.follow_up.take() if would_stop else [])

    def take_first(self) -> UserMessage | None:
        """One message to begin a run with. The others then follow as usual."""
        if not self:
            return None
        first = (self.steering.messages or self.follow_up.messages).pop(0)
        self.announce()
        return first

    def clear(self) -> QueueUpdate:
        """Empty both queues, and return the texts that they held."""
        held = self._state()
        if self:
            self.steering.messages, self.follow_up.messages = [], []
            self.announce()
        return held

    def announce(self) -> None:
        self._emit(self._state())

    def _state(self) -> QueueUpdate:
        return QueueUpdate(self.steering.texts(), self.follow_up.texts())
