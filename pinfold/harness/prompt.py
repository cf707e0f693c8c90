"""The system prompt. It holds no date or counter, so a provider's cache goes on matching it."""

from collections.abc import Collection, Iterator

from pinfold.harness.instructions import Instructions
from pinfold.isolation import Sandbox
from pinfold.locations import bundled

ROLE = (
    "You are Pinfold, a coding agent. Do what the user asks in their project, check the result, "
    "and report briefly what you did and what is left."
)
ADVICE = {
    "read": "Look at files with read.",
    "edit": "Change part of a file with edit, having read it.",
    "write": "Use write for new files and full rewrites.",
    "bash": "Use bash to search, build and test.",
    "grep": "Search contents with grep.",
    "find": "Locate files with find.",
    "codemode": "When a job takes many calls or sifts much output, do it in one codemode script "
    "that returns only what you need.",
}


def system_prompt(
    tools: Collection[str], sandbox: Sandbox, instructions: Instructions, skills: str = ""
) -> str:
    """`tools` names what the model is offered. The limits are stated even under a replacement."""
    can_read = any(name in tools for name in ("read", "bash", "powershell", "codemode"))
    parts = [
        instructions.replacement or _guidance(tools),
        *instructions.additions,
        *(f'<context file="{path}">\n{text}\n</context>' for path, text in instructions.context),
        *([skills] if skills and can_read else []),
        "\n".join(_situation(sandbox)),
    ]
    return "\n\n".join(parts)


def _guidance(tools: Collection[str]) -> str:
    if not tools:
        return f"{ROLE}\nYou have no tools in this session."
    advice = [sentence for name, sentence in ADVICE.items() if name in tools]
    lines = [ROLE, " ".join([f"Tools: {', '.join(tools)}.", *advice])]
    return "\n".join([*lines, f"For questions about Pinfold itself, read {bundled('docs')}."])


def _situation(sandbox: Sandbox) -> Iterator[str]:
    policy, backend = sandbox.policy, sandbox.backend
    yield f"Working folder: {sandbox.cwd}"
    if not backend.confines:
        yield "Your tools run unconfined on the user's own machine, so take care."
    else:
        yield f"Your tools run in a sandbox ({sandbox.name})."
        yield f"- Files: {_files(sandbox)}"
        if backend.runs_commands:
            hosts = ["any public host" if host == "*" else host for host in policy.allow_net]
            network = f"{', '.join(hosts)}, through a proxy" if hosts else "none"
            if sandbox.plan.asks_for_hosts and "*" not in policy.allow_net:
                network += " so far. Try a host that you need: the user is then asked to allow it"
            own = "localhost is the sandbox's own; the host's needs --allow-net localhost:PORT"
            yield f"- Network: {network}. {own}."
        else:
            yield "- No shell, no commands and no network."
    if backend.runs_commands and policy.ignore_scripts:
        allowed = f", but for {', '.join(policy.allow_builds)}" if policy.allow_builds else ""
        yield f"- Packages' install scripts are off{allowed}."
    if backend.confines or policy.ignore_scripts:
        yield "Only the user's flags widen these limits. If one stops you, say so; do not evade it."


def _files(sandbox: Sandbox) -> str:
    policy = sandbox.policy
    workspace = "the working folder" if sandbox.workspace == sandbox.cwd else sandbox.workspace
    named = {"writable": policy.allow_write, "readable": policy.allow_read, "hidden": policy.hide}
    clauses = [f"{workspace} is {'read-only' if policy.read_only else 'writable'}"]
    clauses += [f"{access}: {', '.join(paths)}" for access, paths in named.items() if paths]
    if sandbox.backend.runs_commands:
        clauses.append("~ and /tmp are the sandbox's own")
    return "; ".join([*clauses, "the user's other files are out of reach."])
