"""`grep`: the lines that match a pattern."""

from pydantic import Field

from pinfold.core.tool import Arguments, Tool, ToolContext, ToolResult
from pinfold.isolation import Match, Sandbox
from pinfold.tools.listing import Listing
from pinfold.tools.paths import sandbox_path, without_nul

MAX_LINE_CHARS = 500
_LISTING = Listing(100, "matchLimitReached", "No matches.")
_LINES_CUT = ("linesTruncated", f"Lines were cut at {MAX_LINE_CHARS} characters: read shows more.")


class GrepArguments(Arguments):
    pattern: str = Field(description="A ripgrep regex")
    path: str | None = None
    glob: str | None = None
    ignore_case: bool | None = None
    literal: bool | None = None
    context: int | None = Field(None, ge=0, description="Lines around each match")
    limit: int | None = Field(None, ge=1, description="Default 100")


class Grep(Tool):
    name = "grep"
    description = "Search the files that git does not ignore. Rows are `path:line: text`."
    accepts = GrepArguments
    read_only = True

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def run(self, arguments: GrepArguments, context: ToolContext) -> ToolResult:
        limit = _LISTING.limit(arguments.limit, context)
        around = arguments.context or 0
        found = await self._sandbox.search(
            without_nul(arguments.pattern, "A pattern"),
            await sandbox_path(self._sandbox, arguments.path or ""),
            glob=arguments.glob,
            ignore_case=bool(arguments.ignore_case),
            literal=bool(arguments.literal),
            context=around,
            limit=limit and limit + 1,
        )
        kept = found if limit is None else _first_matches(found, limit, around)
        reached = limit if len(kept) < len(found) else None
        if context.from_script or all(len(row.text) <= MAX_LINE_CHARS for row in kept):
            return _LISTING.result(list(map(_row, kept)), reached, context)
        return _LISTING.result([_row(_cut(row)) for row in kept], reached, context, (_LINES_CUT,))


def _first_matches(rows: list[Match], limit: int, around: int) -> list[Match]:
    """That many matches, with their own context and none of the next one's."""
    matches = [index for index, row in enumerate(rows) if not row.is_context]
    if len(matches) <= limit:
        return rows
    last = matches[limit - 1]
    following = rows[last + 1 : matches[limit]][:around]
    return rows[: last + 1] + [row for row in following if row.path == rows[last].path]


def _cut(row: Match) -> Match:
    if len(row.text) <= MAX_LINE_CHARS:
        return row
    return row._replace(text=f"{row.text[:MAX_LINE_CHARS]}…")


def _row(row: Match) -> str:
    mark = "-" if row.is_context else ":"
    return f"{row.path}{mark}{row.line}{mark} {row.text}"
