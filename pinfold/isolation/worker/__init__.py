"""The resident program that does a sandbox's work, inside its boundary.

It is sent over the byte stream and runs on a bare Python, so it imports only the standard
library and its own modules, by relative name. Its start is on the path of every run: it has one
thread, and leaves `asyncio`, `subprocess` and `typing` alone.
"""
