"""In plan mode the model may look but not touch. Switch with /plan, Ctrl+Alt+P or --plan."""

from pinfold.extensions import (
    BeforeAgentStart,
    Block,
    Extension,
    SessionStart,
    SessionTree,
    ToolCallEvent,
)

GUIDANCE = "You are in plan mode. Study the project, change nothing, and reply with numbered steps."


def setup(pinfold: Extension) -> None:
    from_the_start = pinfold.flag("plan", "Start in plan mode.")

    def is_on() -> bool:
        return pinfold.load("plan-mode", from_the_start)

    @pinfold.command("plan", "Turn plan mode on or off")
    @pinfold.shortcut("ctrl+alt+p", "Turn plan mode on or off")
    def toggle(arguments: str = "") -> None:
        pinfold.save("plan-mode", not is_on())
        show()

    @pinfold.on(SessionStart)
    def start(event: SessionStart) -> None:
        if from_the_start and event.reason == "startup":
            pinfold.save("plan-mode", True)
        show()

    @pinfold.on(SessionTree)
    def show(event: SessionTree | None = None) -> None:
        pinfold.ui.set_status("plan", "plan mode" if is_on() else None)

    @pinfold.on(BeforeAgentStart)
    def instruct(event: BeforeAgentStart) -> None:
        if is_on():
            event.system_prompt += f"\n\n{GUIDANCE}"

    @pinfold.on(ToolCallEvent)
    def only_look(event: ToolCallEvent) -> Block | None:
        # A script may run: each call that it makes comes here in its turn.
        if not is_on() or event.tool_name == "codemode":
            return None
        tool = pinfold.dispatcher.tools[event.tool_name]
        return None if tool.read_only else Block("Plan mode is on. Only look.")
