"""The two questions that grant something: trust in a project, and one more network host."""

from pinfold.cli.trust_prompt import WHY, describe
from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.menu import Choice
from pinfold.cli.tui.status import tidy
from pinfold.errors import SetupError
from pinfold.harness.hosts import may_allow, save_host
from pinfold.harness.project import Project
from pinfold.harness.trust import TrustAnswer
from pinfold.isolation import Uplink
from pinfold.isolation.network.rules import Rule
from pinfold.isolation.trust import Standing, TrustRequest


async def ask_trust(
    display: Display, request: TrustRequest, standing: Standing, *, once: bool = True
) -> TrustAnswer:
    lines = [WHY.get(standing), describe(request), "These can run code on this machine as you."]
    choices = [
        Choice("skip", "Not now"),
        Choice("yes", "Trust it"),
        *[Choice("once", "Trust it only this time")] * once,
        Choice("parent", f"Trust all in {tidy(request.folder.parent)}"),
        Choice("no", "Never"),
    ]
    message = "\n".join(filter(None, lines))
    answer: TrustAnswer | None = await display.choose(
        "Trust this project?", choices, message=message, guarded=True
    )
    return answer or "skip"


class AskingUplink(Uplink):
    """Offers a blocked host to the person, unless the administrator or the project forbids it."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self.project: Project | None = None
        self.allowed: list[str] = []
        self.refused: set[Rule] = set()
        self.is_silenced = False

    async def ask(self, wanted: Rule) -> bool:
        project = self.project
        if not project or self.is_silenced or wanted in self.refused:
            return False
        if not may_allow(str(wanted), project.limit, project.cwd):
            return False
        risk = "It could send there anything that the sandbox can read."
        if wanted.loopback_addresses:
            risk = "That is a server on this machine, outside the sandbox."
        choices = [
            Choice("no", "Keep it blocked"),
            Choice("run", "Allow for this run"),
            Choice("project", "Allow for this project"),
            Choice("silence", "Block all, and stop asking"),
        ]
        message = f"A command wants to connect to {wanted}\n{risk}"
        answer = await self._display.choose("Network", choices, message=message, guarded=True)
        if answer not in ("run", "project"):
            self.refused.add(wanted)
            self.is_silenced = answer == "silence"
            return False
        if answer == "project":
            try:
                save_host(project.agent_dir, project.workspace, str(wanted))
            except SetupError as error:
                self._display.note(str(error), "error")
                answer = "run"
        self.allowed.append(str(wanted))
        self._display.note(f"Allowed {wanted} for this {answer}.", "success")
        return True
