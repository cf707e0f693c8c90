"""The public face of the executor."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from pinfold.codemode.types import JSON, Limits, Result, Tools
from pinfold.codemode.typescript import declarations


class Codemode:
    def __init__(
        self,
        tools: Tools | None = None,
        *,
        limits: Limits | None = None,
        engine: Path | None = None,
    ) -> None:
        self._tools = tools or {}

    def declarations(self) -> str:
        return declarations(self._tools)

    async def run(
        self,
        source: str,
        *,
        store: Mapping[str, JSON] | None = None,
        abort: asyncio.Event | None = None,
    ) -> Result:
        raise NotImplementedError
