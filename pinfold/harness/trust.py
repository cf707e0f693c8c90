"""Assembles the trust chain: the flag, the caller's deciders, the saved answer, the default."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from pinfold.isolation.trust import Standing, TrustDecider, TrustRequest, TrustStore

TrustAnswer = Literal["yes", "parent", "once", "no", "skip"]
"""`yes`, `parent` and `no` are saved; `once` and `skip` hold for one run."""
AskTrust = Callable[[TrustRequest, Standing], Awaitable[TrustAnswer]]


def trust_chain(
    store: TrustStore,
    *,
    flag: bool | None,
    deciders: Sequence[TrustDecider],
    default: Literal["ask", "always", "never"],
    ask: AskTrust | None,
) -> list[TrustDecider]:
    """`ask` is given only where a person may be asked."""

    async def by_flag(request: TrustRequest) -> bool | None:
        return flag

    async def by_saved_answer(request: TrustRequest) -> bool | None:
        return {"trusted": True, "refused": False}.get(store.standing(request))

    async def by_default(request: TrustRequest) -> bool | None:
        if default == "always":
            return None if store.standing(request) == "voided" else True
        return False if default == "never" else None

    async def by_asking(request: TrustRequest) -> bool | None:
        if ask is None:
            return None
        answer = await ask(request, store.standing(request))
        if answer in ("yes", "parent", "no"):
            store.save(request, answer != "no", parent=answer == "parent")
        return answer in ("yes", "parent", "once")

    return [by_flag, *deciders, by_saved_answer, by_default, by_asking]
