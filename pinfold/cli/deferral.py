"""Puts off what our libraries do on import and a run seldom needs, until it is needed.

Everything still works when it is asked for. Only the command does this: the SDK leaves the process
that it runs in as it is.
"""

import dataclasses
import sys
import threading
import typing
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

SELDOM_USED: dict[str, dict[str, str]] = {
    "bz2": {},
    "email.message": {},
    "gettext": {"typer.core": "gettext"},
    "http.client": {"urllib.request": "HTTPSConnection"},
    "http.cookiejar": {"httpx._models": "Cookie CookieJar", "httpx._types": "CookieJar"},
    "idna": {},
    "lzma": {},
    "mimetypes": {},
    "prompt_toolkit": {},
    "prompt_toolkit.application": {},
    "prompt_toolkit.formatted_text.ansi": {"prompt_toolkit.formatted_text": "ANSI"},
    "prompt_toolkit.formatted_text.html": {"prompt_toolkit.formatted_text": "HTML"},
    "prompt_toolkit.formatted_text.pygments": {"prompt_toolkit.formatted_text": "PygmentsTokens"},
    "secrets": {},
    "typer.completion": {"typer.main": "get_completion_inspect_parameters"},
}
"""Modules that run at their first use, not on import. Beside each, the importers that take names
from it only to call them: these alone get a function that makes the call in its place."""


def defer_modules() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def defer_compiling() -> None:
    """Compile an annotation or a dataclass's method when it is first used, as few ever are.

    Later Pythons do that or the like themselves, so the private names here no longer change.
    """
    if sys.version_info < (3, 14):
        # `typing` only ever gives the result to `eval`, which takes the source just as well.
        vars(typing)["compile"] = lambda source, *_: source
    if sys.version_info < (3, 13):
        internals = vars(dataclasses)
        create, process = internals["_create_fn"], internals["_process_class"]

        def create_later(name: str, *source: Any, **context: Any) -> _Method:
            return _Method(name, lambda: create(name, *source, **context))

        def process_documented(cls: type, *options: Any) -> Any:
            cls.__doc__ = cls.__doc__ or cls.__name__  # Or it is made of `__init__`'s signature.
            return process(cls, *options)

        internals.update(_create_fn=create_later, _process_class=process_documented)


class _Method:
    """Stands in a class until it is first looked up, and then puts the real function there."""

    def __init__(self, name: str, create: Callable[[], Any]) -> None:
        self.__name__, self._create = name, create

    def __get__(self, instance: object, owner: type) -> Any:
        function = self._create()
        for holder in owner.__mro__:
            if vars(holder).get(self.__name__) is self:
                function.__qualname__ = f"{holder.__qualname__}.{self.__name__}"
                setattr(holder, self.__name__, function)
        return function.__get__(instance, owner)

    def __call__(self, *arguments: Any) -> Any:
        """`dataclasses` wraps `__repr__` in a function, which calls it without looking it up."""
        function = self._create()
        self._create = lambda: function
        return function(*arguments)


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in SELDOM_USED else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LateLoader(name, spec.loader.path)
        return spec


class _LateLoader(SourceFileLoader):
    """`importlib.util.LazyLoader` would not do: a second `import` of its module already runs it."""

    def exec_module(self, module: ModuleType) -> None:
        self._module, self._lock, self._has_begun = module, threading.RLock(), False
        vars(module)["__getattr__"] = self._attribute

    def _attribute(self, name: str) -> Any:
        importer = sys._getframe(1).f_globals.get("__name__", "")
        if name in SELDOM_USED[self.name].get(importer, "").split():
            return lambda *arguments, **named: getattr(self._module, name)(*arguments, **named)
        if name != "__path__":  # Each `from ... import` asks whether the module is a package.
            self._run()
        if name not in vars(self._module):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return vars(self._module)[name]

    def _run(self) -> None:
        with self._lock:
            if not self._has_begun:
                self._has_begun = True
                try:
                    super().exec_module(self._module)
                except BaseException:
                    self._has_begun = False
                    raise
