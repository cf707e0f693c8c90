import pytest

from tests.network.mocks import make_certificate, web_server
from tests.support.backends import options_for


@pytest.fixture
def public(tmp_path):
    """The folder that the mock sites serve."""
    folder = tmp_path / "public"
    folder.mkdir()
    (folder / "hello.txt").write_text("hello from outside")
    return folder


@pytest.fixture
def site(public):
    with web_server(public) as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def bwrap():
    """For what the host's side alone decides, which is the same on every backend."""
    return options_for("bwrap")
