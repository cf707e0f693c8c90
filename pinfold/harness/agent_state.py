"""What an agent can tell of itself, and its choice of model. None of this waits for anything."""

import asyncio

from pinfold.core import events
from pinfold.core.budget import Budget
from pinfold.core.messages import AssistantMessage, Json, text_of
from pinfold.core.model import THINKING_LEVELS, Model, ThinkingLevel
from pinfold.core.session import Message, Session, totals
from pinfold.errors import SetupError
from pinfold.harness.conversation import Conversation
from pinfold.harness.extensions import Extensions
from pinfold.harness.hooks import Hooks
from pinfold.harness.instructions import Instructions
from pinfold.harness.library import Library
from pinfold.harness.model_choice import ModelChooser
from pinfold.harness.models import Models
from pinfold.harness.project import Project
from pinfold.harness.prompt import system_prompt
from pinfold.harness.runs import Outcome
from pinfold.harness.toolbox import Toolbox
from pinfold.isolation import Sandbox


class AgentState:
    """The base of `Agent`, which sets these attributes."""

    extensions: Extensions
    models: Models
    chooser: ModelChooser
    budget: Budget
    tools: Toolbox
    sandbox: Sandbox
    instructions: Instructions
    library: Library
    _conversation: Conversation
    _running: asyncio.Task[Outcome] | None
    _wanted_thinking: ThinkingLevel
    _emit: events.Emit

    def _hooks(self) -> Hooks:
        return self.extensions.hooks

    # State

    @property
    def project(self) -> Project:
        return self.extensions.project

    @property
    def is_streaming(self) -> bool:
        """Whether a run is under way."""
        return self._running is not None and not self._running.done()

    @property
    def session(self) -> Session:
        """Ask anew each time: `new_session`, `switch_session`, `fork` and `clone` replace it."""
        return self._conversation.session

    @property
    def model(self) -> Model:
        return self._conversation.model

    @property
    def thinking_level(self) -> ThinkingLevel:
        return self._conversation.thinking

    @property
    def system_prompt(self) -> str:
        return system_prompt(
            self.tools.offered, self.sandbox, self.instructions, self.library.listing
        )

    @property
    def messages(self) -> list[Message]:
        """The context at the session's leaf, in every role."""
        return [item.message for item in self.session.context.items]

    @property
    def last_text(self) -> str | None:
        """The model's last words on this branch."""
        answers = (m for m in reversed(self.messages) if isinstance(m, AssistantMessage))
        return next(filter(None, (text_of(answer.content).strip() for answer in answers)), None)

    def stats(self) -> Json:
        """The session's counts, tokens and cost, and how full the context is."""
        session, window = self.session, self.model.context_window
        tokens = session.context.tokens
        usage = {"tokens": tokens, "contextWindow": window, "percent": 100 * tokens / window}
        names = {"sessionFile": str(session.path)} if session.path else {}
        return names | {"sessionId": session.id, **totals(session).to_json(), "contextUsage": usage}

    # The model

    def set_model(self, model: str | Model, thinking: ThinkingLevel | None = None) -> Model:
        """Switch to a model, or to what `--model` would take the text for. Raises `SetupError`."""
        if isinstance(model, str):
            model, level = self.models.choose(model)
            thinking = thinking or level
        self.budget.require_prices(model)
        if model.ref != self.model.ref:
            self._hooks().model_selected(model, self.model)
        self._conversation.model = model
        if self.session.model != (model.provider, model.id):
            self.session.append_model_change(model.provider, model.id)
        self.set_thinking_level(thinking or self._wanted_thinking)
        return model

    def cycle_model(self, step: int = 1) -> Model | None:
        """Switch to the next model of `--models`, or of all. None if there is no other."""
        choice = self.chooser.after(self.model, step)
        return choice and self.set_model(*choice)

    def set_thinking_level(self, level: ThinkingLevel) -> ThinkingLevel:
        """Take the model's nearest level. A later model is offered the one asked for here."""
        if level not in THINKING_LEVELS:
            raise SetupError(f"Unknown thinking level {level!r}. Use {', '.join(THINKING_LEVELS)}.")
        self._wanted_thinking, before = level, self.thinking_level
        self._conversation.thinking = level = self.model.nearest_thinking(level)
        if self.session.thinking_level != level:
            self.session.append_thinking_level(level)
        if level != before:
            self._emit(events.ThinkingLevelChanged(level))
        return level

    def cycle_thinking_level(self) -> ThinkingLevel | None:
        """None if the model does not think."""
        levels = self.model.thinking_levels
        following = levels[(levels.index(self.thinking_level) + 1) % len(levels)]
        return self.set_thinking_level(following) if self.model.reasoning else None
