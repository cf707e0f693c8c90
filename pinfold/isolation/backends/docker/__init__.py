"""The worker in one container, of any Linux image, on Docker or Podman."""

from pinfold.isolation.backends.docker.backend import DockerBackend
from pinfold.isolation.backends.docker.leftovers import prune

__all__ = ["DockerBackend", "prune"]
