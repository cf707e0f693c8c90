"""The fixtures that all contracts share."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import pytest
import pytest_asyncio

from pinfold.isolation import Sandbox, open_sandbox
from pinfold.isolation.probes.scene import on_host

Options = dict[str, Any]


@pytest.mark.asyncio
class Contract:
    @pytest.fixture
    def workspace(self, tmp_path: Path) -> Path:
        folder = tmp_path.resolve() / "a project"
        folder.mkdir()
        return folder

    @pytest_asyncio.fixture
    async def box(self, backend: Options, workspace: Path) -> AsyncIterator[Sandbox]:
        async with open_sandbox(**backend, workspace=workspace) as sandbox:
            yield sandbox


@asynccontextmanager
async def editing(box: Sandbox) -> AsyncIterator[Path]:
    """The host's folder of the workspace. A remote sandbox gets the changes after the block."""
    yield await on_host(box)
    await box.send_out()


async def give_files(box: Sandbox, files: dict[str, bytes]) -> None:
    async with editing(box) as folder:
        make_files(folder, files)


def make_files(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
