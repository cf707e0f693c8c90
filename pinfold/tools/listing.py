"""What `grep`, `find` and `ls` share: rows, all of them for a script and a page for the model."""

from typing import NamedTuple

from pinfold.core.messages import Json
from pinfold.core.tool import ToolContext, ToolResult, printable
from pinfold.tools.text import human_size
from pinfold.tools.truncation import MAX_BYTES, head_of, with_hints


class Listing(NamedTuple):
    default_limit: int
    limit_detail: str
    """The key of `details` that says that the limit was reached."""
    when_empty: str

    def limit(self, asked: int | None, context: ToolContext) -> int | None:
        """How many to show. To learn whether there are more, fetch one beyond it."""
        if context.from_script:
            return asked
        # More rows than this cannot fit, so fetching them would be in vain.
        return min(asked or self.default_limit, MAX_BYTES)

    def of_names(self, names: list[str], limit: int | None, context: ToolContext) -> ToolResult:
        reached = limit if limit and len(names) > limit else None
        return self.result(names[:limit], reached, context)

    def result(
        self,
        rows: list[str],
        reached_limit: int | None,
        context: ToolContext,
        notes: tuple[tuple[str, str], ...] = (),
    ) -> ToolResult:
        """`notes` are further flags for `details`, each with its hint."""
        text = "\n".join(rows)
        details: Json = {self.limit_detail: reached_limit} if reached_limit else {}
        if context.from_script:
            return ToolResult.of(text, details or None)
        data = printable(text).encode()
        page = head_of(data, max_lines=MAX_BYTES)
        hints = []
        if page.cut_by:
            details["truncation"] = page.details(len(rows), len(data))
            hints.append(
                f"Cut at {human_size(MAX_BYTES)}. Ask for less, or filter in a codemode script."
            )
        elif reached_limit:
            hints.append(
                f"The limit of {reached_limit} was reached. Use limit={2 * reached_limit} for more."
            )
        for flag, hint in notes:
            details[flag] = True
            hints.append(hint)
        return ToolResult.of(with_hints(page.text, hints) or self.when_empty, details or None)
