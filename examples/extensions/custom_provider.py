"""A provider that needs no server: `pinfold --model echo/echo -p hello`.

It repeats what it is told, and calls `read` for a prompt like "read README.md". Put your own
client in `answer`. For a server that speaks an API that Pinfold has, leave `answer` out, and give
`api`, `baseUrl` and `apiKey` in the config.
"""

from collections.abc import AsyncGenerator

from pinfold.extensions import Extension, Request, ToolCall, UserMessage, text_of


async def answer(request: Request) -> AsyncGenerator[str | ToolCall, None]:
    last = request.messages[-1]
    text = text_of(last.content)
    if isinstance(last, UserMessage) and text.startswith("read "):
        yield ToolCall(
            id=f"call_{len(request.messages)}", name="read", arguments={"path": text[5:]}
        )
    else:
        for line in text.splitlines(keepends=True):
            yield line


def setup(pinfold: Extension) -> None:
    pinfold.provider("echo", {"models": [{"id": "echo", "contextWindow": 32_000}]}, answer)
