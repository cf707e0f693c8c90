"""Whether a project's own code and settings may load: the chain that decides, and its memory.

All of this runs on the host, and the store lies in the agent folder, which no sandbox sees.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel, StrictBool

from pinfold import jsonfile

Standing = Literal["trusted", "refused", "undecided", "changed", "voided"]
"""`changed`: trusted once, with other content. `voided`: changed by a sandboxed run."""


@dataclass(frozen=True)
class TrustRequest:
    folder: Path
    """The project's real path."""
    resources: tuple[str, ...]
    """What would load, relative to the folder."""
    digest: str
    """A hash of all their names and content."""


TrustDecider = Callable[[TrustRequest], Awaitable[bool | None]]
"""One link of the chain. None leaves the answer to the next."""


async def decide_trust(chain: Iterable[TrustDecider], request: TrustRequest) -> bool | None:
    """The first answer, or None if nobody has one."""
    for decider in chain:
        if (answer := await decider(request)) is not None:
            return answer
    return None


class _Decisions(RootModel[dict[str, StrictBool | None]]):
    """`trust.json`, which Pi reads too, and rejects if it holds anything else."""

    model_config = ConfigDict(defer_build=True)


class _Content(BaseModel):
    """`trust-content.json`, which binds those decisions to what they covered."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    digests: dict[str, str | None] = Field(default_factory=dict)
    """By project. None where a sandboxed run voided the trust."""
    exposed: list[str] = Field(default_factory=list)
    """Folders that a sandbox could write to, where a new project may be the sandbox's work."""


class TrustStore:
    """Saved decisions. The nearest folder's applies, for as long as the content is the same."""

    def __init__(self, agent_dir: Path) -> None:
        self._decisions_file = agent_dir / "trust.json"
        self._content_file = agent_dir / "trust-content.json"

    def decisions(self) -> dict[Path, bool]:
        if not (saved := jsonfile.read(self._decisions_file)):
            return {}
        checked = jsonfile.validate(_Decisions, saved, self._decisions_file).root
        return {Path(folder): answer for folder, answer in checked.items() if answer is not None}

    def nearest(self, folder: Path) -> tuple[Path, bool] | None:
        decisions = self.decisions()
        return next(((f, decisions[f]) for f in (folder, *folder.parents) if f in decisions), None)

    def standing(self, request: TrustRequest) -> Standing:
        nearest = self.nearest(request.folder)
        if nearest and not nearest[1]:
            return "refused"
        content = jsonfile.load(_Content, self._content_file)
        known = content.digests.get(str(request.folder), "")
        if known is None:
            return "voided"
        if nearest is None:
            return "undecided"
        if known:
            return "trusted" if known == request.digest else "changed"
        if any(request.folder.is_relative_to(folder) for folder in content.exposed):
            return "changed"
        # A parent's yes, or one that Pi saved, is bound to the content that we first meet.
        with self._editing_content() as content:
            content.digests.setdefault(str(request.folder), request.digest)
        return "trusted"

    def save(self, request: TrustRequest, trusted: bool, *, parent: bool = False) -> None:
        """Decide for the project as it is now, or also for everything beside it."""
        with self._editing_content() as content:
            content.digests.pop(str(request.folder), None)
            if trusted:
                content.digests[str(request.folder)] = request.digest
        with jsonfile.edit(self._decisions_file) as decisions:
            decisions.pop(str(request.folder), None)
            decisions[str(request.folder.parent if parent else request.folder)] = trusted

    def forget(self, folder: Path) -> bool:
        """Drop the decision saved for exactly this folder, and tell whether there was one."""
        with jsonfile.edit(self._decisions_file) as decisions:
            return decisions.pop(str(folder), None) is not None

    def expose(self, writable: Iterable[Path]) -> None:
        """Call before a sandbox starts, so that the record outlasts a run that is killed."""
        trusted = [folder for folder, answer in self.decisions().items() if answer]
        touching = {
            str(path)
            for path in writable
            if any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in trusted)
        }
        if touching and not touching <= set(jsonfile.load(_Content, self._content_file).exposed):
            with self._editing_content() as content:
                content.exposed = sorted({*content.exposed, *touching})

    def void(self, folder: Path) -> None:
        """Distrust a project, whatever its parent or the default says, until a person decides."""
        with self._editing_content() as content:
            content.digests[str(folder)] = None

    @contextmanager
    def _editing_content(self) -> Iterator[_Content]:
        with jsonfile.edit(self._content_file) as data:
            content = jsonfile.validate(_Content, data, self._content_file)
            yield content
            data.update(content.model_dump())
