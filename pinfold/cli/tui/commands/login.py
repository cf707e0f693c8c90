"""`/login` and `/logout`, and the same questions on a first start with no key."""

from pathlib import Path
from typing import TYPE_CHECKING

from pinfold import jsonfile
from pinfold.cli.tui.appearance import save_settings
from pinfold.cli.tui.commands.models import as_default, model_choices
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.menu import Choice
from pinfold.errors import SetupError
from pinfold.harness.models import MissingKey, Models
from pinfold.harness.models.source import Source

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App


async def login(app: "App", provider: str) -> None:
    agent = app.agent
    source = await _log_in(app.display, agent.models, agent.project.agent_dir, provider)
    if source and source.name != agent.model.provider:
        app.display.note(f"/model {source.name}/ lists its models.")


async def logout(app: "App", provider: str) -> None:
    from pinfold.cli.auth import remove_key

    folder = app.agent.project.agent_dir
    if not (saved := [Choice(name, name) for name in jsonfile.read(folder / "auth.json")]):
        app.display.note("No key is saved. One from a variable or models.json stays in use.")
    elif provider := provider or await app.display.choose("Remove which key?", saved):
        app.display.note(remove_key(folder, provider))
        app.agent.models.reread_keys()


async def first_login(display: Display, agent_dir: Path, missing: MissingKey) -> bool:
    """Ask until a model is ready and is the default. False if the user gives up."""
    models = Models(agent_dir)
    while True:
        try:
            message = f"There is no key for {missing.provider}." if missing.provider else ""
            message = message or "Welcome. Pinfold needs a model: pick its provider."
            source = await _log_in(display, models, agent_dir, "", message, missing.provider)
            if not source:
                return False
            if source.name == missing.provider:
                return True
            if source.ids:
                choices = model_choices([*map(source.model, source.ids)])
                model = await display.choose("Model", choices, searchable=True)
            else:
                name = await display.read("Model", f"The name of a model of {source.name}:")
                model = name and models.choose(name, source.name)[0]
            if model:
                save_settings(agent_dir, as_default(model))
                return True
        except SetupError as error:
            display.note(str(error), "error")


async def _log_in(
    display: Display, models: Models, agent_dir: Path, name: str, message: str = "", first: str = ""
) -> Source | None:
    """The provider, once it is ready. None if the user dismisses the list."""
    from pinfold.cli.auth import literal_key, save_key

    sources = sorted(models.sources(), key=lambda source: source.name != first)
    choices = [Choice(source.name, source.name, _state(source)) for source in sources]
    while chosen := name or await display.choose(
        "Log in", choices, message=message, searchable=True
    ):
        source, name = models.source(chosen), ""
        if source.row.urls and not source.row.key_variable:
            return source
        advice = "Paste its API key. Only you can read the saved file, and no sandbox sees it."
        if (key := await display.read(f"Key for {source.name}", advice, masked=True)) is not None:
            save_key(agent_dir, source.name, literal_key(key))
            models.reread_keys()
            display.note(f"Saved the key for {source.name}.", "success")
            if obstacle := (source := models.source(source.name)).obstacle:
                raise SetupError(obstacle)
            return source
    return None


def _state(source: Source) -> str:
    if source.key:
        return f"key from {source.key.origin}"
    return "local, needs no key" if source.row.urls and not source.row.key_variable else ""
