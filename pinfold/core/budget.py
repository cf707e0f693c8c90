"""How far an unattended agent may go."""

from pinfold.core.model import Model
from pinfold.errors import SetupError


class BudgetSpent(Exception):
    """The next request is not sent. All before it is recorded, so the session can go on."""


class Budget:
    """Counts from when the agent was opened. The answer that crosses a limit is still acted on."""

    def __init__(self, max_turns: int | None = None, max_cost: float | None = None) -> None:
        for flag, limit in (("--max-turns", max_turns), ("--max-cost", max_cost)):
            if limit is not None and not limit > 0:
                raise SetupError(f"{flag} must be above 0. For no limit, leave it out.")
        self.max_turns, self.max_cost = max_turns, max_cost
        self.turns = 0
        """Whole answers. A failed request is no turn, and neither is a summary."""
        self.cost = 0.0
        """In dollars, of all requests."""

    def require_prices(self, model: Model) -> None:
        """Refuse a model with which a limit on cost would never be reached."""
        if self.max_cost is not None and not model.cost.model_fields_set:
            raise SetupError(
                f"--max-cost cannot work, since {model.ref} has no prices. "
                "Give it a cost in models.json, or use --max-turns."
            )

    @property
    def reached(self) -> str | None:
        """The limit that has been reached, if any."""
        if self.max_turns is not None and self.turns >= self.max_turns:
            return f"--max-turns {self.max_turns}"
        return self.cost_reached

    @property
    def cost_reached(self) -> str | None:
        if self.max_cost is not None and self.cost >= self.max_cost:
            return f"--max-cost {self.max_cost:g}, having spent ${self.cost:.4f}"
        return None

    def check(self) -> None:
        if limit := self.reached:
            raise BudgetSpent(f"Stopped at the limit of {limit}.")
