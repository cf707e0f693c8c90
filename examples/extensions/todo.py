"""A to-do list for the model. It lives in the session, and so follows branches."""

from typing import Literal

from pinfold.extensions import Extension, SessionStart, SessionTree, ToolError


def setup(pinfold: Extension) -> None:
    def items() -> dict[str, bool]:
        return pinfold.load("todo", {})

    def lines() -> list[str]:
        return [f"[{'x' if done else ' '}] {text}" for text, done in items().items()]

    @pinfold.on(SessionStart)
    @pinfold.on(SessionTree)
    def show(event: object = None) -> None:
        pinfold.ui.set_widget("todo", lines() or None)

    @pinfold.tool
    def todo(action: Literal["add", "done", "list"], text: str = "") -> str:
        """Track the steps of a long task. `text` is the step to add, or the one that is done."""
        if action == "done" and text not in items():
            raise ToolError(f"There is no step {text!r}. The steps: {list(items())}.")
        if action != "list":
            pinfold.save("todo", items() | {text: action == "done"})
            show()
        return "\n".join(lines()) or "The list is empty."

    @pinfold.command("todos", "Show the to-do list")
    def todos(arguments: str) -> None:
        pinfold.ui.notify(todo("list"))
