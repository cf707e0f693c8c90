"""Lets a type checker match a handler to its event. It is never imported at run time."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from pinfold.core import events as core

E = TypeVar("E", bound=core.Event)
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
U = TypeVar("U")
S_co = TypeVar("S_co", covariant=True)
E_co = TypeVar("E_co", covariant=True)
R_co = TypeVar("R_co", covariant=True)

Registers = Callable[[Callable[[E], T | Awaitable[T | None] | None]], Callable[..., Any]]


class Deciding(Protocol[E_co, R_co]):
    """The class of an event whose handlers may return a decision."""

    def __call__(self, *fields: Any, **named: Any) -> E_co: ...

    @property
    def result(self) -> Callable[..., R_co]: ...


class DecidingEither(Protocol[E_co, R_co, S_co]):
    def __call__(self, *fields: Any, **named: Any) -> E_co: ...

    @property
    def result(self) -> tuple[Callable[..., R_co], Callable[..., S_co]]: ...
