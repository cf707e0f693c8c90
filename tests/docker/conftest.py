import pytest

from pinfold.isolation import open_sandbox
from tests.support.engine import default_image, engine


@pytest.fixture
def api():
    with engine().client() as client:
        yield client


@pytest.fixture
def container(workspace):
    """Opens a docker sandbox on the workspace, by default of the default image."""
    default = default_image()
    return lambda image=default, **options: open_sandbox(
        "docker", workspace=workspace, image=image, **options
    )


@pytest.fixture
def containers(api, workspace):
    """Lists the workspace's containers, running or not."""
    label = {"label": f"pinfold.workspace={workspace}"}
    return lambda: api.containers(all=True, filters=label)
