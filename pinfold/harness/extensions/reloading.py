"""What a reload must ask first: by now, the sandbox may have written the code that would load."""

from collections.abc import Sequence
from dataclasses import replace

from pinfold.errors import SetupError
from pinfold.harness.extensions.sources import Source
from pinfold.harness.project import Project, SandboxOptions, load_project
from pinfold.harness.trust import TrustAnswer
from pinfold.harness.ui import UI
from pinfold.isolation import Sandbox
from pinfold.isolation.paths import follow, is_within
from pinfold.isolation.plan import Notify, listing
from pinfold.isolation.trust import Standing, TrustDecider, TrustRequest

ANSWERS: dict[str, TrustAnswer] = {
    "Do not load it": "skip",
    "Trust it for this run": "once",
    "Trust it, and remember that": "yes",
}


class Reload:
    def __init__(
        self, project: Project, sources: Sequence[Source], sandbox: Sandbox, ui: UI
    ) -> None:
        self._project, self._sources, self._sandbox = project, sources, sandbox
        self._ui = UI() if project.options.ci or project.options.yolo else ui

    async def vet(self, sources: Sequence[Source]) -> None:
        """Have a person agree to changes in the user's own extensions that a sandbox can reach."""
        plan = self._sandbox.plan
        writable = [path for path, access in plan.paths.items() if access == "write"]
        known = {path: code for source in self._sources for path, code in source.code.items()}
        changed = {
            path
            for source in sources
            for path, code in source.code.items()
            if known.get(path) != code and any(is_within(follow(path).real, w) for w in writable)
        }
        if changed and plan.is_confined:
            what = f"{listing(changed, plan.workspace)} changed, where the sandbox can write."
            if not await self._ui.confirm("Run changed code outside the sandbox?", what):
                raise SetupError(f"{what} Review that, and restart Pinfold.")

    async def load_project(
        self,
        notify: Notify,
        callers: Sequence[TrustDecider],
        options: SandboxOptions,
        deciders: Sequence[TrustDecider],
    ) -> Project:
        old = self._project
        new = await load_project(
            old.cwd,
            old.agent_dir,
            replace(options, sandbox=old.backend),
            notify,
            deciders=[*deciders, *callers],
            ask=self._ask if self._ui.present else None,
            earlier=old,
        )
        running = [source.name for source in self._sources if source.scope == "project"]
        if running and not new.trusted:
            # Or a sandbox could be rid of a guard just by changing a file beside it.
            raise SetupError(
                f"The project is no longer trusted, so {', '.join(running)} cannot be reloaded. "
                "Review it, run `pinfold trust` and reload; or restart to do without them."
            )
        return replace(new, options=old.options, backend=old.backend)

    async def _ask(self, request: TrustRequest, standing: Standing) -> TrustAnswer:
        title = (
            f"Trust {request.folder}? Its {', '.join(request.resources)} would load, "
            "and its code would run outside the sandbox."
        )
        if request.digest != self._project.resources.request.digest:
            title += " They have changed during this run."
        return ANSWERS.get(await self._ui.select(title, list(ANSWERS)) or "", "skip")
