"""What every backend must do, as pytest classes. Needs `pytest` and `pytest-asyncio`.

Inherit the contracts that apply, and say how to open your backend:

    class TestMine(FileContract, SearchContract, CommandContract, BoundaryContract):
        @pytest.fixture
        def backend(self):
            return {"backend": MyBackend()}  # Arguments for `open_sandbox`.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{part}" for part in ("boundary", "commands", "files", "search"))
)

from pinfold.testing.conformance.boundary import BoundaryContract  # noqa: E402
from pinfold.testing.conformance.commands import CommandContract  # noqa: E402
from pinfold.testing.conformance.files import FileContract  # noqa: E402
from pinfold.testing.conformance.search import SearchContract  # noqa: E402

__all__ = ["BoundaryContract", "CommandContract", "FileContract", "SearchContract"]
