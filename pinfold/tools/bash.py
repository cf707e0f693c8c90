"""`bash`: a command in the sandbox's bash, or else its sh."""

from pinfold.core.tool import ToolError
from pinfold.tools.paths import sandbox_path
from pinfold.tools.shell import Launch, ShellTool, fits_in_argv


class Bash(ShellTool):
    name = "bash"
    description = (
        "Run a command in a new shell in the working folder, with no input. Gives the last 2000 "
        "lines or 50 KB of stdout and stderr. A job started with & keeps running."
    )

    async def launch(self, command: str) -> Launch:
        if self._options.shell_path:
            shell = await sandbox_path(self._sandbox, self._options.shell_path)
        elif found := (await self._sandbox.facts()).shell:
            shell = found
        else:
            raise ToolError("This sandbox has neither bash nor sh. Use the file and search tools.")
        if prefix := self._options.shell_command_prefix:
            command = f"{prefix}\n{command}"
        if fits_in_argv(command):
            return Launch([shell, "-c", command])
        # `cat` takes all the input, so the command itself finds none.
        return Launch([shell, "-c", 'set -- "$(cat)" && eval "shift; ${1:?cat failed}"'], command)
