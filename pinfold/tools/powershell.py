"""`powershell`: a command in the sandbox's PowerShell."""

from pinfold.core.tool import ToolError
from pinfold.tools.shell import Launch, ShellTool, fits_in_argv

_FROM_STDIN = ". ([scriptblock]::Create([Console]::In.ReadToEnd()))"


class PowerShell(ShellTool):
    name = "powershell"
    description = (
        "Run a command in a new PowerShell in the working folder, with no input. "
        "Gives the last 2000 lines or 50 KB of its output."
    )

    async def launch(self, command: str) -> Launch:
        program = (await self._sandbox.facts()).powershell
        if program is None:
            raise ToolError("This sandbox has no pwsh on its PATH.")
        argv = [program, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command"]
        if fits_in_argv(command):
            return Launch([*argv, command])
        # A script block would swallow the failure of its last statement.
        return Launch([*argv, _FROM_STDIN], f"{command}\nif (-not $?) {{ exit 1 }}")
