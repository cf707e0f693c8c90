"""What can go wrong with a server. Each message is a sentence that does not name it."""


class Refused(Exception):
    """One request failed. The connection stands."""


class Lost(Exception):
    """The connection is over, or was never made."""


class Forgotten(Lost):
    """The server no longer knows our session, and so has turned a request away."""


class LoginNeeded(Lost):
    def __init__(self, server: str) -> None:
        super().__init__(f"It needs a sign-in: run `pinfold mcp login {server}`.")
