"""Keeps a remote sandbox's files and the private copy on the host alike.

Out there the files lie in one volume. The sandbox sees parts of it, mounted as the policy says.
A courier, in a container of its own, sees all of it and exchanges changes with the host. So the
files can still be fetched when the worker has died, and after its last process has ended.
"""
