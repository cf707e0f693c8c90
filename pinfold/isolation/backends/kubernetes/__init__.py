"""The worker in one pod, of any Linux image, through the user's `kubectl`."""

from pinfold.isolation.backends.kubernetes.backend import KubernetesBackend

__all__ = ["KubernetesBackend"]
