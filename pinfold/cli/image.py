"""`pinfold image`: builds the images of the docker backend, and the one for CI jobs."""

from typing import Annotated

import typer

from pinfold.cli.console import show, tell
from pinfold.isolation.backends.docker.ci_image import build_ci_image
from pinfold.isolation.backends.docker.container import fill_volume
from pinfold.isolation.backends.docker.engine import find_engine
from pinfold.isolation.backends.docker.images import (
    CI,
    DEFAULT_BASE,
    RUNTIME,
    SANDBOX,
    Builder,
    Report,
)
from pinfold.isolation.backends.docker.runtime import Runtime

app = typer.Typer(add_completion=False, rich_markup_mode=None, help="Build Pinfold's images.")

Base = Annotated[
    str | None,
    typer.Option(
        metavar="IMAGE", help=f"A Debian or Ubuntu image to start from, in place of {DEFAULT_BASE}."
    ),
]
Network = Annotated[
    str | None, typer.Option(metavar="MODE", help="The network of the build, such as host.")
]


@app.command()
def build(base: Base = None, network: Network = None) -> None:
    """Build the default image and the runtime that every container gets."""
    build_images(tell, base, network)
    show(SANDBOX.tag)


def build_images(report: Report, base: str | None = None, network: str | None = None) -> None:
    engine = find_engine()
    with engine.client() as api:
        builder = Builder(api, report, base, network)
        builder.build(RUNTIME)
        builder.build(SANDBOX)
        fill_volume(engine, Runtime(api.inspect_image(RUNTIME.tag)["Id"]))


@app.command()
def ci(
    tag: Annotated[str, typer.Option(metavar="NAME", help="The image's name.")] = CI.repository,
    base: Base = None,
    network: Network = None,
) -> None:
    """Build the default image with this Pinfold in it, for jobs that run in a container."""
    with find_engine().client() as api:
        builder = Builder(api, tell, base, network)
        if base:
            builder.build(SANDBOX)
        else:
            builder.provide(SANDBOX)
        build_ci_image(builder, tag)
    show(tag)
