"""Which model and thinking level an agent starts with, and which it cycles through."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from pinfold.core.model import THINKING_LEVELS, Model, ThinkingLevel
from pinfold.core.session import Session
from pinfold.errors import SetupError
from pinfold.harness.models import Models
from pinfold.harness.settings import Settings
from pinfold.isolation import Notice
from pinfold.isolation.plan import Notify


class Choice(NamedTuple):
    model: Model
    thinking: ThinkingLevel | None = None


class ModelChooser:
    """`scope` is the patterns of `--models`, which stand in for the `enabledModels` setting."""

    def __init__(
        self, models: Models, settings: Settings, scope: Sequence[str] | None, notify: Notify
    ) -> None:
        self._models, self._settings, self._notify = models, settings, notify
        self._scope_is_given = bool(scope)
        self.patterns = scope or settings.enabled_models or ()

    def at_start(self, spec: str | None, provider: str | None, session: Session) -> Choice:
        """The model that was asked for, else the session's, else the default within the scope."""
        default = (self._settings.default_provider, self._settings.default_model)
        if spec or provider:
            return Choice(*self._models.choose(spec, provider, default))
        if not self._scope_is_given and (model := self.of_session(session)):
            return Choice(model)
        if self._scope_is_given or (self.patterns and not default[1] and self.scope):
            if not self.scope:
                raise SetupError("--models matches no model. `pinfold --list-models` shows them.")
            preferred = (c for c in self.scope if (c.model.provider, c.model.id) == default)
            return next(preferred, self.scope[0])
        return Choice(*self._models.choose(default=default))

    def of_session(self, session: Session) -> Model | None:
        """The model that the session's branch last used, if it can be used now."""
        if (named := session.model) is None:
            return None
        model = self._models.find(*named)
        if model and self._models.is_ready(model):
            return model
        message = f"The session's model {'/'.join(named)} is not set up here; another takes over."
        self._notify(Notice("warning", message))
        return None

    def after(self, current: Model, step: int) -> Choice | None:
        """The next model in the scope or, without one, of all available. None if it is alone."""
        choices = self.scope or [Choice(model) for model in self._models.available()]
        refs = [choice.model.ref for choice in choices]
        if current.ref not in refs:
            return choices[0] if choices else None
        return choices[(refs.index(current.ref) + step) % len(refs)] if len(refs) > 1 else None

    @cached_property
    def scope(self) -> list[Choice]:
        found: dict[str, Choice] = {}
        for pattern in self.patterns:
            if not (matches := self._matching(pattern)):
                self._notify(Notice("warning", f"No available model matches {pattern!r}."))
            found |= {choice.model.ref: choice for choice in matches}
        return list(found.values())

    def _matching(self, pattern: str) -> list[Choice]:
        if not set(pattern) & set("*?["):
            try:
                return [Choice(*self._models.choose(pattern))]
            except SetupError:
                return []
        level = thinking_level(pattern.rpartition(":")[2])
        glob = pattern.removesuffix(f":{level}").lower()
        return [
            Choice(model, level)
            for model in self._models.available()
            if fnmatchcase(model.ref.lower(), glob) or fnmatchcase(model.id.lower(), glob)
        ]


def thinking_level(name: str | None) -> ThinkingLevel | None:
    """The level of that name, if there is one."""
    return next((level for level in THINKING_LEVELS if level == name), None)
