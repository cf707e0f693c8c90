"""The flags of every command that starts a sandbox."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pinfold import jsonfile
from pinfold.harness.project import SandboxOptions
from pinfold.isolation import Policy


def _flag(name: str, metavar: str | None, help: str, *aliases: str) -> Any:
    return Option(name, *aliases, metavar=metavar, help=help, rich_help_panel="Sandbox")


def _collect(
    sandbox: Annotated[
        str | None,
        _flag("--sandbox", "NAME", "auto (the default), bwrap, docker, kubernetes, wasm or host."),
    ] = None,
    image: Annotated[str | None, _flag("--image", "IMAGE", "The container's image.")] = None,
    runtime: Annotated[
        str | None, _flag("--runtime", "NAME", "The container's runtime, such as runsc.")
    ] = None,
    policy_file: Annotated[Path | None, _flag("--policy", "FILE", "A policy, in JSON.")] = None,
    allow_net: Annotated[
        list[str] | None,
        _flag("--allow-net", "HOST[:PORT]", "Reach a host, *.domain, or any public one: *."),
    ] = None,
    allow_open_network: Annotated[
        bool, _flag("--allow-open-network", None, "Accept a pod that is not cut off.")
    ] = False,
    publish: Annotated[
        list[str] | None,
        _flag("--publish", "[HOST_PORT:]PORT", "Offer a port inside on this machine's loopback."),
    ] = None,
    allow_read: Annotated[
        list[str] | None, _flag("--allow-read", "PATH", "Read this path too.")
    ] = None,
    allow_write: Annotated[
        list[str] | None, _flag("--allow-write", "PATH", "Write to this path too.")
    ] = None,
    hide: Annotated[list[str] | None, _flag("--hide", "PATH", "Mask this path or glob.")] = None,
    pass_env: Annotated[
        list[str] | None, _flag("--pass-env", "NAME", "Give commands this variable.")
    ] = None,
    read_only: Annotated[bool, _flag("--read-only", None, "Protect the workspace.")] = False,
    copy: Annotated[
        bool, _flag("--copy", None, "Work on a private copy of the workspace.")
    ] = False,
    ignore_scripts: Annotated[
        bool, _flag("--ignore-scripts", None, "Turn package managers' install scripts off.")
    ] = False,
    allow_builds: Annotated[
        list[str] | None, _flag("--allow-builds", "PACKAGE", "Let this package's scripts run.")
    ] = None,
    memory: Annotated[str | None, _flag("--memory", "SIZE", "Limit memory, as in 4g.")] = None,
    cpus: Annotated[float | None, _flag("--cpus", "N", "Limit processor cores.")] = None,
    yolo: Annotated[
        bool, _flag("--yolo", None, "Docker, any public host, and no prompts.")
    ] = False,
    ci: Annotated[
        bool, _flag("--ci", None, "No prompts, no trust in the project, no install scripts.")
    ] = False,
    approve: Annotated[
        bool | None,
        _flag("--approve/--no-approve", None, "Trust the project for this run, or not.", "-a/-na"),
    ] = None,
) -> SandboxOptions:
    flags = {key: value for key, value in locals().items() if key in Policy.model_fields}
    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    policy = jsonfile.validate(Policy, given, "Bad flag")
    return SandboxOptions(
        sandbox, image, runtime, policy_file, policy, yolo, ci, approve, copy=copy
    )


def with_sandbox_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show typer the flags in place of the command's `sandbox_options` parameter."""
    flags = inspect.signature(_collect).parameters
    own = dict(inspect.signature(command).parameters)
    del own["sandbox_options"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *flags.values())]

    @functools.wraps(command)
    def wrapper(**values: Any) -> Any:
        options = _collect(**{name: values.pop(name) for name in flags})
        return command(sandbox_options=options, **values)

    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    return wrapper
