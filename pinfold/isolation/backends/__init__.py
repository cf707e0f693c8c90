"""Finds backends by name, and picks one for `auto`."""

from importlib import import_module

from pinfold.isolation.backends.base import Backend
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Notice, Plan

ENTRY_POINT = "pinfold.sandboxes"
BUILT_IN = ("bwrap", "docker", "wasm", "host", "kubernetes")
# Never `host`: with less to work with, Pinfold offers less.
AUTOMATIC = ("bwrap", "docker", "wasm")


def backend_names() -> list[str]:
    from importlib.metadata import entry_points

    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINT).names - set(BUILT_IN))]


def load_backend(name: str) -> Backend:
    if name in BUILT_IN:
        backend = getattr(import_module(f"{__name__}.{name}"), f"{name.title()}Backend")()
    else:
        from importlib.metadata import entry_points

        entries = entry_points(group=ENTRY_POINT, name=name)
        if not entries:
            known = ", ".join(["auto", *backend_names()])
            raise SandboxUnavailable(f"There is no sandbox {name!r}. Choose from: {known}.")
        backend = entries[name].load()()
    if not isinstance(backend, Backend):
        raise SandboxUnavailable(f"The sandbox {name!r} is not a pinfold.isolation.Backend.")
    return backend


async def choose_backend(choice: str | Backend, plan: Plan) -> Backend:
    """A backend that has passed its check for this plan."""
    if choice == "auto" and (plan.image or plan.runtime):
        choice = "docker"
    if choice == "auto":
        return await _first_that_works(plan)
    backend = load_backend(choice) if isinstance(choice, str) else choice
    await backend.check(plan)
    return backend


async def _first_that_works(plan: Plan) -> Backend:
    causes = []
    for name in AUTOMATIC:
        backend = load_backend(name)
        try:
            await backend.check_unasked(plan)
        except SandboxUnavailable as error:
            causes.append(f"{name}: {error}")
            continue
        if not backend.runs_commands:
            advice = "For one, install bubblewrap or run `pinfold image build`"
            hint = f"No shell in this sandbox ({name}). {advice}; `pinfold doctor` says more."
            if plan.policy.memory or plan.policy.cpus or plan.policy.processes:
                # The cause may be this limit, of which `doctor` knows nothing.
                hint = f"No shell in this sandbox ({name}). {causes[0]}"
            plan.notify(Notice("warning", hint))
        return backend
    raise SandboxUnavailable("No sandbox works here.\n" + "\n".join(causes))
