import textwrap
from pathlib import Path

import pytest

from pinfold.extensions import UI
from tests.agent.conftest import agent_with  # noqa: F401
from tests.support import backends
from tests.support.agents import configure, model, pinfold  # noqa: F401

EXAMPLES = Path(__file__).parents[2] / "examples" / "extensions"


def write(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(code).lstrip("\n"))
    return path


def with_command(name, answer="'here'"):
    """An extension whose `/name` shows the value of an expression."""
    return (
        "def setup(pinfold):\n"
        f"    pinfold.command({name!r})(lambda _: pinfold.ui.notify({answer}))\n"
    )


def command_names(agent):
    return [command.name for command in agent.commands]


def said(agent):
    return "\n".join(notice.message for notice in agent.notices)


class Person(UI):
    """Gives these answers in turn. A number picks that option."""

    present = True

    def __init__(self, *answers):
        self.answers, self.asked, self.told, self.shown = list(answers), [], [], {}

    async def confirm(self, title, message="", *, timeout=None):
        self.asked.append(f"{title} {message}")
        return self.answers.pop(0)

    async def select(self, title, options, *, timeout=None):
        self.asked.append(title)
        return options[self.answers.pop(0)]

    def notify(self, message, level="info"):
        self.told.append(message)

    def set_status(self, key, text):
        self.shown[key] = text

    def set_widget(self, key, lines, placement="aboveEditor"):
        self.shown[key] = lines


@pytest.fixture
def shell():
    return backends.options_for("bwrap")["backend"]


@pytest.fixture
def mine(agent_dir):
    return agent_dir / "extensions"


@pytest.fixture
def projects(workspace):
    return workspace / ".pinfold" / "extensions"
