from tests.support.scenes import home  # noqa: F401
