"""A conversation as a tree of entries that only grows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pinfold.core.messages import AssistantMessage, Json, Text, ToolResultMessage, ToolSpec
from pinfold.core.session.context import Context, Item, build_context, interrupted_result, read_item
from pinfold.core.session.errors import SessionError
from pinfold.core.session.header import file_name, id_in_name, new_header, read_header
from pinfold.core.session.lines import VERSION, encode, now
from pinfold.core.session.log import FileLog, Log, MemoryLog
from pinfold.core.session.messages import CustomMessage, Message, SystemMessage, message_of
from pinfold.core.session.tree import ROOT, Tree
from pinfold.core.session.upgrade import upgraded

STORE = "codemode-store"


class Session:
    """Make one with `create` or `open`, and `close` it to let others open its file.

    Entries are plain JSON, as in the file. Each `append_*` adds a child of the leaf, makes that
    the leaf and returns it. By then the kernel has it; on `SessionError`, nothing has changed.
    """

    def __init__(self, header: Json, log: Log, path: Path | None) -> None:
        self.header = header
        self.path = path
        """Where the file is, or will be once there is a conversation. None if never."""
        self.tree = Tree(log)
        self.on_append: Callable[[Json], None] | None = None
        self._leaf = self.tree.last
        self._is_draft = False
        self._context: Context | None = None
        self._store: Json | None = None

    @classmethod
    def create(
        cls,
        cwd: Path,
        folder: Path | None = None,
        *,
        session_id: str | None = None,
        parent: Path | None = None,
        path: Path | None = None,
    ) -> Self:
        """A new session, to be saved in `folder` or at `path`; with neither, in memory only."""
        header = new_header(cwd, session_id, parent)
        if folder and not path:
            path = folder / file_name(header)
        session = cls(header, MemoryLog([encode(header)]), path.absolute() if path else None)
        session._is_draft = path is not None
        return session

    @classmethod
    def open(cls, path: Path, *, read_only: bool = False) -> Self:
        """Resume a file, or raise `SessionLocked`. `read_only` neither locks nor changes it."""
        path = path.resolve()
        with ExitStack() as on_failure:
            log: Log = FileLog.open(path, read_only=read_only)
            on_failure.callback(log.close)
            header = read_header(log.lines())
            if header is None and not log.size and not read_only:
                header = new_header(Path.cwd())
                log.append(encode(header))
            version = (header.get("version") or 1) if header else VERSION
            if version not in (1, 2, VERSION):
                raise SessionError(f"{path} has the unknown version {version!r}. Update Pinfold.")
            if header and version != VERSION:
                old, lines = log, upgraded(log.lines(), version)
                log = MemoryLog(lines) if read_only else FileLog.create(path, lines, replace=True)
                old.close()
                header["version"] = VERSION
            session = cls(header or new_header(Path.cwd()) | {"id": id_in_name(path)}, log, path)
            if header is None and not session.tree:
                raise SessionError(f"{path} is not a session. Name a session's .jsonl file.")
            on_failure.pop_all()
        return session

    def close(self) -> None:
        self.tree.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Reading

    @property
    def id(self) -> str:
        return str(self.header["id"])

    @property
    def cwd(self) -> Path:
        return Path(str(self.header.get("cwd") or Path.cwd()))

    @property
    def leaf_id(self) -> str | None:
        return self.tree.id_of(self._leaf)

    @property
    def context(self) -> Context:
        """What the model sees at the leaf. Ask anew each time: some entries replace the object."""
        if self._context is None:
            self._context = build_context(self.tree, self._leaf)
        return self._context

    @property
    def damage(self) -> str | None:
        """One line for the user, if the file is damaged. Nothing that is whole was left out."""
        _ = self.context  # Building it reads the entries whose damage matters.
        if not (faults := self.tree.damage):
            return None
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        return f"In the session {self.path}, {'; '.join(faults[:3])}{more}. The rest is kept."

    @property
    def model(self) -> tuple[str, str] | None:
        """The provider and id of the model that this branch last chose or heard from."""
        for entry in self._recent("model_change", "message"):
            message = entry.get("message")
            if entry["type"] == "model_change":
                return str(entry.get("provider")), str(entry.get("modelId"))
            if isinstance(message, dict) and message.get("role") == "assistant":
                return str(message.get("provider")), str(message.get("model"))
        return None

    @property
    def thinking_level(self) -> str | None:
        return next(self._recent("thinking_level_change"), {}).get("thinkingLevel")

    @property
    def name(self) -> str | None:
        names = [entry.get("name") for entry in self.entries_of_type("session_info")]
        return (str(names[-1] or "").strip() or None) if names else None

    @property
    def labels(self) -> dict[str, Json]:
        """The `label` entries in force, by the id of the entry that each marks."""
        latest = {str(entry.get("targetId")): entry for entry in self.entries_of_type("label")}
        return {target: entry for target, entry in latest.items() if entry.get("label")}

    @property
    def store(self) -> Json:
        """The codemode store on this branch. Change it only through `append_store`."""
        if self._store is None:
            self._store = {}
            for data in self.custom_data(STORE):
                _apply_store_change(self._store, data)
        return self._store

    def custom_data(self, custom_type: str) -> list[Any]:
        """The data of this branch's `custom` entries of one type, oldest first."""
        entries = self._recent("custom")
        return [e.get("data") for e in entries if e.get("customType") == custom_type][::-1]

    def entry(self, entry_id: str) -> Json:
        return self.tree.entry(self.tree.number_of(entry_id))

    def entries(self, since: str | None = None) -> Iterator[Json]:
        """All entries of all branches in file order, or those after the entry `since`."""
        return map(self.tree.entry, range(self.tree.number_of(since) + 1, len(self.tree)))

    def entries_of_type(self, kind: str) -> Iterator[Json]:
        found = (self.tree.entry(n) for n, each in enumerate(self.tree.types) if each == kind)
        return (entry for entry in found if entry["type"] == kind)

    def branch_entries(self) -> Iterator[Json]:
        """The entries from the root to the leaf, compacted ones too."""
        return map(self.tree.entry, reversed(list(self.tree.ancestry(self._leaf))))

    def _recent(self, *kinds: str) -> Iterator[Json]:
        types = self.tree.types
        return (self.tree.entry(n) for n in self.tree.ancestry(self._leaf) if types[n] in kinds)

    # Appending

    def append_message(self, message: Message) -> Json:
        """Record a finished message. The context holds this very object: do not change it."""
        fields = message.to_json()
        if isinstance(message, CustomMessage):
            del fields["role"], fields["timestamp"]
            return self._append("custom_message", fields, message)
        return self._append("message", {"message": {"role": message.role} | fields}, message)

    def record_prompt(self, system: str, tools: Sequence[ToolSpec]) -> SystemMessage | None:
        """Record the system prompt and tools, if they differ from this branch's last."""
        if change := self.context.prompt.change_to(system, tools):
            self.append_message(change)
        return change

    def record_interrupted_calls(self) -> list[ToolResultMessage]:
        """Give an "interrupted" result to each call that a killed run left without one."""
        results = [interrupted_result(call) for call in self.context.unanswered_calls]
        for result in results:
            self.append_message(result)
        return results

    def append_model_change(self, provider: str, model_id: str) -> Json:
        return self._append("model_change", {"provider": provider, "modelId": model_id})

    def append_thinking_level(self, level: str) -> Json:
        return self._append("thinking_level_change", {"thinkingLevel": level})

    def append_custom(self, custom_type: str, data: Any) -> Json:
        """Record data that the model does not see."""
        entry = self._append("custom", {"customType": custom_type, "data": data})
        if custom_type == STORE and self._store is not None:
            _apply_store_change(self._store, data)
        return entry

    def append_store(self, written: Json, deleted: Sequence[str] = ()) -> Json:
        return self.append_custom(STORE, {"set": written, "delete": list(deleted)})

    def append_name(self, name: str) -> Json:
        return self._append("session_info", {"name": " ".join(name.splitlines()).strip()})

    def append_label(self, target_id: str, label: str | None) -> Json:
        """Mark an entry, or with None clear its mark."""
        self.tree.number_of(target_id)
        return self._append("label", {"targetId": target_id} | ({"label": label} if label else {}))

    def append_context_edit(self, target_id: str, content: str | list[Json] | None = None) -> Json:
        """Hide a message of this branch from the model, or show it `content` in its place."""
        target = message_of(self.entry(target_id))
        if target is None or target.role not in ("user", "assistant", "toolResult", "custom"):
            raise SessionError(f"The entry {target_id} is not a message that can be edited.")
        self._require_on_branch(target_id)
        if isinstance(content, str) and isinstance(target, AssistantMessage | ToolResultMessage):
            content = [Text(text=content).to_json()]
        replacement = None if content is None else {"content": content}
        return self._append("context_edit", {"targetId": target_id, "replacement": replacement})

    def append_compaction(
        self, summary: str, first_kept_id: str | None, tokens_before: int, **more: Any
    ) -> Json:
        """Put `summary` in place of all before `first_kept_id`, or with None, of everything.

        `more` is further fields of the entry, as JSON: `details`, `usage`, `fromHook`.
        """
        if first_kept_id:
            self._require_on_branch(first_kept_id)
        entry_id = self.tree.new_id()
        fields = {"id": entry_id, "summary": summary, "firstKeptEntryId": first_kept_id or entry_id}
        if checkpoint := self.context.prompt.checkpoint():
            more["systemMessage"] = checkpoint.to_json()
        return self._append("compaction", fields | {"tokensBefore": tokens_before} | more)

    def _require_on_branch(self, entry_id: str) -> None:
        if self.tree.number_of(entry_id) not in self.tree.ancestry(self._leaf):
            raise SessionError(f"The entry {entry_id} is not on the current branch.")

    def _append(self, kind: str, fields: Json, message: Message | None = None) -> Json:
        tree = self.tree
        parent = fields.get("parentId", self.leaf_id)
        entry = {"type": kind, "id": tree.new_id(), "parentId": parent, "timestamp": now()} | fields
        if self._is_draft and _is_worth_a_file(message):
            assert self.path
            tree.log = FileLog.create(self.path, tree.log.lines())
            self._is_draft = False
        context = self.context
        tree.append(entry)
        self._leaf = tree.last
        if message:
            context.add(Item.of(str(entry["id"]), message))
        elif kind in ("compaction", "context_edit", "branch_summary"):
            self._context = build_context(tree, self._leaf, context)
        if self.on_append:
            self.on_append(entry)
        return entry

    # Branching

    def branch(self, entry_id: str | None) -> None:
        """Carry on from that entry, or with None from the start. The next entry makes it last."""
        self._leaf = self._sound(entry_id)
        self._context = build_context(self.tree, self._leaf, self._context)
        self._store = None

    def branch_with_summary(self, entry_id: str | None, summary: str, **more: Any) -> Json:
        """As `branch`, and tell the model what happened on the branch that is left."""
        parent = self.tree.id_of(self._sound(entry_id))
        fields = {"parentId": parent, "fromId": self.leaf_id or "root", "summary": summary}
        self._store = None
        return self._append("branch_summary", fields | more)

    def _sound(self, entry_id: str | None) -> int:
        """The entry or its nearest ancestor that the file has, for a new entry to name."""
        ancestry = self.tree.ancestry(self.tree.number_of(entry_id))
        return next((number for number in ancestry if not self.tree.is_lost(number)), ROOT)

    def fork(self, entry_id: str | None, folder: Path | None, cwd: Path | None = None) -> "Session":
        """A new session of the path to that entry, ids and labels intact. See `create`."""
        path = list(self.tree.ancestry(self.tree.number_of(entry_id)))[::-1]
        fork = self._copy(path, folder, cwd, None)
        wanted, copied = self.labels, fork.labels
        for target in wanted | copied:
            label = wanted.get(target, {}).get("label")
            if target in fork.tree and label != copied.get(target, {}).get("label"):
                fork.append_label(target, label)
        return fork

    def clone(self, folder: Path | None) -> "Session":
        """A new session of the current branch."""
        return self.fork(self.leaf_id, folder)

    def copy(
        self, folder: Path | None, cwd: Path | None = None, session_id: str | None = None
    ) -> "Session":
        """A new session of the whole tree."""
        return self._copy(range(len(self.tree)), folder, cwd, session_id)

    def _copy(
        self, numbers: Sequence[int], folder: Path | None, cwd: Path | None, session_id: str | None
    ) -> "Session":
        header = new_header(cwd or self.cwd, session_id, self.path)
        header |= {key: value for key, value in self.header.items() if key not in header}
        lines = map(encode, chain([header], map(self.tree.entry, numbers)))
        path = folder.absolute() / file_name(header) if folder else None
        items = (read_item(self.tree, number) for number in numbers)
        if path and any(item and _is_worth_a_file(item.message) for item in items):
            return Session(header, FileLog.create(path, lines), path)
        session = Session(header, MemoryLog(lines), path)
        session._is_draft = path is not None
        return session


def _is_worth_a_file(message: Message | None) -> bool:
    return message is not None and not isinstance(message, SystemMessage)


def _apply_store_change(store: Json, change: Any) -> None:
    if not isinstance(change, dict):
        return
    if isinstance(deleted := change.get("delete"), list):
        for key in deleted:
            store.pop(str(key), None)
    if isinstance(written := change.get("set"), dict):
        store.update(written)
