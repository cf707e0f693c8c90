import pytest

from pinfold.core.session import Session


@pytest.fixture
def session(tmp_path):
    with Session.create(tmp_path, tmp_path / "sessions") as new:
        yield new


@pytest.fixture
def file(tmp_path):
    return tmp_path / "old.jsonl"
