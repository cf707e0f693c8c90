"""`/model` and `/thinking`. A choice holds for the session, unless it is saved as the default."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pinfold.cli.tui.appearance import save_settings
from pinfold.cli.tui.parts.footer import short
from pinfold.cli.tui.parts.menu import Choice, matching
from pinfold.core.model import Model
from pinfold.errors import SetupError
from pinfold.harness.model_choice import thinking_level

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App


async def model(app: "App", wanted: str) -> None:
    agent, display = app.agent, app.display
    models = {each.ref: each for each in (agent.model, *agent.models.available())}
    choices = model_choices([*models.values()])
    if wanted and (wanted in models or len(matching(choices, wanted)) < 2):
        display.note(f"The model is {agent.set_model(wanted).ref}.")
        return
    extra = {"app.models.save": "make default"}
    if picked := await display.pick(
        "Model", matching(choices, wanted), searchable=True, extra=extra
    ):
        if not picked.value:
            return
        chosen, saves = agent.set_model(picked.value), picked.action in extra
        if saves:
            save_settings(agent.project.agent_dir, as_default(chosen))
        display.note(f"The model is {chosen.ref}{', in new sessions too' * saves}.")


async def thinking(app: "App", wanted: str) -> None:
    agent, levels, saves = app.agent, app.agent.model.thinking_levels, False
    if not agent.model.reasoning:
        raise SetupError(f"{agent.model.ref} does not think. /model has others.")
    if not wanted:
        extra = {"app.thinking.save": "make default"}
        choices, index = [Choice(each, each) for each in levels], levels.index(agent.thinking_level)
        if not (picked := await app.display.pick("Thinking", choices, index=index, extra=extra)):
            return
        wanted, saves = picked.value, picked.action in extra
    if not (level := thinking_level(wanted.lower())):
        raise SetupError(f"{wanted!r} is no thinking level. Use {', '.join(levels)}.")
    level = agent.set_thinking_level(level)
    if saves:
        save_settings(agent.project.agent_dir, {"defaultThinkingLevel": level})
    app.display.note(f"Thinking is {level}{', in new sessions too' * saves}.")


def model_choices(models: Sequence[Model]) -> list[Choice]:
    def about(model: Model) -> str:
        price = f" · ${model.cost.input:g}/${model.cost.output:g}" if model.cost.output else ""
        return f"{short(model.context_window)}{price}"

    return [Choice(model, model.ref, about(model)) for model in models]


def as_default(model: Model) -> dict[str, str]:
    return {"defaultProvider": model.provider, "defaultModel": model.id}
