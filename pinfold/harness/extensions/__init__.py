"""Loads and runs extensions. Their authors import `pinfold.extensions` instead."""

from pinfold.harness.extensions.host import Extensions, load_extensions
from pinfold.harness.extensions.sources import ExtensionChoice

__all__ = ["ExtensionChoice", "Extensions", "load_extensions"]
