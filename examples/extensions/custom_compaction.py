"""Compacts with a prompt of its own and, given --summary-model, with a cheaper model."""

from pinfold.extensions import Extension, SessionBeforeCompact, Summary, text_of

BRIEF = (
    "Write a handover note for the colleague who takes over this work: the goal, what is done, "
    "what failed and why, and the next step. Keep paths and commands exact."
)


def setup(pinfold: Extension) -> None:
    model = pinfold.option("summary-model", "The model that writes summaries.")

    @pinfold.on(SessionBeforeCompact)
    async def summarise(event: SessionBeforeCompact) -> Summary | None:
        system = f"{BRIEF} {event.instructions or ''}".strip()
        answer = await pinfold.ask(event.transcript, system=system, model=model)
        note = text_of(answer.content).strip()
        if not note or answer.stop_reason != "stop":
            return None  # Pinfold then writes its usual summary.
        return Summary(note, usage=answer.usage)
