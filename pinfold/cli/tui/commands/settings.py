"""`/settings`. A change holds at once, and is saved in the user's `settings.json`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from pinfold.cli.tui.appearance import BUILT_IN_THEMES, TreeFilter
from pinfold.cli.tui.parts.menu import Choice
from pinfold.core.queues import QueueMode

if TYPE_CHECKING:
    from pinfold.cli.tui.app import App

_SWITCH = (True, False)


class Setting(NamedTuple):
    key: str
    title: str
    value: Any
    values: Sequence[Any] = _SWITCH
    apply: Callable[[Any], None] = lambda value: None
    """For those that the agent holds. The interface's own are read anew from the file."""


async def settings(app: "App", _: str) -> None:
    index = 0
    while True:
        offered = _settings(app)
        choices = [Choice(each, each.title, _shown(each.value)) for each in offered]
        if not (setting := await app.display.choose("Settings", choices, index=index)):
            return
        index, values = offered.index(setting), setting.values
        at = values.index(setting.value) if setting.value in values else 0
        if len(values) == 2:
            value = values[1 - at]
        else:
            options = [Choice(each, _shown(each)) for each in values]
            if (value := await app.display.choose(setting.title, options, index=at)) is None:
                continue
        app.appearance.save(setting.key, value)
        setting.apply(value)


def _settings(app: "App") -> list[Setting]:
    agent, own, modes = app.agent, app.appearance.preferences, get_args(QueueMode)
    themes = [*dict.fromkeys([*BUILT_IN_THEMES, "light/dark", *(app.appearance.theme_files or ())])]
    shows_images = not own.terminal or own.terminal.show_images

    def held(key: str, title: str, owner: object, name: str, values: Sequence[Any]) -> Setting:
        return Setting(key, title, getattr(owner, name), values, partial(setattr, owner, name))

    return [
        Setting("theme", "Theme", own.theme, themes),
        Setting("tuiMode", "Screen", own.tui_mode, ("regular", "fullscreen")),
        Setting("hideThinkingBlock", "Fold thinking", own.hide_thinking_block),
        Setting("terminal.showImages", "Show images", shows_images),
        Setting("quietStartup", "Quiet start", own.quiet_startup is True),
        held(
            "compaction.enabled", "Compact when full", agent.compactor.settings, "enabled", _SWITCH
        ),
        held("retry.enabled", "Retry failures", agent.retrier.settings, "enabled", _SWITCH),
        held("steeringMode", "Steering", agent.queues.steering, "mode", modes),
        held("followUpMode", "Follow-ups", agent.queues.follow_up, "mode", modes),
        Setting(
            "doubleEscapeAction", "Esc twice", own.double_escape_action, ("tree", "fork", "none")
        ),
        Setting("treeFilterMode", "Tree filter", own.tree_filter_mode, get_args(TreeFilter)),
    ]


def _shown(value: Any) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
