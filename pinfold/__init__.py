"""A coding agent and codemode executor whose tools run behind a real boundary."""

__version__ = "0.1.0"
