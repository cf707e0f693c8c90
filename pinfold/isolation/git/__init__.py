"""Lets git work in a sandbox, and keeps the sandbox from telling the host's git what to run.

The host never runs git in a workspace, so this package reads git's files itself.
"""
