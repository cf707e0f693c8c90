"""When `auto` finds no sandbox with a shell but Docker works, offers to build the image."""

import asyncio
import threading

from pinfold.cli.tui.parts.display import Display
from pinfold.cli.tui.parts.menu import Choice
from pinfold.harness.agent import Agent
from pinfold.isolation import SandboxUnavailable


async def offer_image(display: Display, agent: Agent) -> bool:
    """Whether an image was built, so that opening the agent anew gives it a shell."""
    if agent.project.backend != "auto" or agent.sandbox.backend.runs_commands:
        return False
    from pinfold.isolation.backends.docker.engine import find_engine

    try:
        await asyncio.to_thread(find_engine)
    except SandboxUnavailable:
        return False
    message = (
        "This sandbox has no shell, but Docker works here. "
        "Building its image downloads a few hundred MB, once."
    )
    choices = [Choice(False, "Go on without a shell"), Choice(True, "Build the image")]
    if not await display.choose("Sandbox", choices, message=message, guarded=True):
        return False
    try:
        await _build(display)
    except SandboxUnavailable as error:
        display.note(str(error), "error")
        return False
    display.note("Built the image.", "success")
    return True


async def _build(display: Display) -> None:
    from pinfold.cli.image import build_images

    loop, given_up = asyncio.get_running_loop(), threading.Event()
    stopped = SandboxUnavailable("The build was stopped. `pinfold image build` goes on with it.")
    done: asyncio.Future[None] = loop.create_future()

    def settle(error: BaseException | None) -> None:
        if not done.done():
            done.set_exception(error) if error else done.set_result(None)

    def show(step: str) -> None:
        if not given_up.is_set():
            display.set_work(done, step)

    def report(step: str) -> None:
        if given_up.is_set():
            raise stopped
        loop.call_soon_threadsafe(show, step)

    def build() -> None:
        error = None
        try:
            build_images(report)
        except Exception as failure:
            error = failure
        if not given_up.is_set():
            loop.call_soon_threadsafe(settle, error)

    display.actions["app.interrupt"] = lambda: settle(stopped)
    show("Building the image")
    # Not in the loop's pool, whose threads an exit would wait for.
    threading.Thread(target=build, daemon=True).start()
    try:
        await done
    finally:
        given_up.set()
        display.set_work(done, None)
