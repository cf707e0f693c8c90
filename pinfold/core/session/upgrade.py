"""Sessions of versions 1 and 2, rewritten as version 3."""

from collections.abc import Iterable, Iterator

from pinfold.core.session.lines import VERSION, decode, encode


def upgraded(lines: Iterable[bytes], version: int) -> Iterator[bytes]:
    """The same lines in today's format. Those that cannot be read are passed on as they are."""
    position = -1
    for line in lines:
        entry = decode(line)
        if entry is None:
            yield line
            continue
        position += 1
        if entry["type"] == "session":
            entry["version"] = VERSION
        elif version == 1:
            # Version 1 is a list, in which a compaction names an entry by its position.
            parent = _id_at(position - 1) if position > 1 else None
            links = {"type": entry["type"], "id": _id_at(position), "parentId": parent}
            entry = links | entry | links
            if isinstance(entry.get("firstKeptEntryIndex"), int):
                entry["firstKeptEntryId"] = _id_at(max(entry.pop("firstKeptEntryIndex"), 1))
        message = entry.get("message")
        if isinstance(message, dict) and message.get("role") == "hookMessage":
            message["role"] = "custom"
        yield encode(entry)


def _id_at(position: int) -> str:
    return f"{position:08x}"
