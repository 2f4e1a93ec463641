"""What the dispatcher needs of a client."""

from typing import Protocol

from neosiand.capture.intake import Live


class Waker(Protocol):
    def can_wake(self, live: Live) -> bool:
        """Whether a terminal or an RPC client is attached to the session. Quick, and safe from any thread."""

    async def wake(self, live: Live, text: str) -> None:
        """Hand the text over, or raise `Refusal`. The receipt is the text coming back as the session's prompt."""
