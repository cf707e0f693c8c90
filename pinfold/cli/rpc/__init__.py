"""RPC mode: another program drives the agent with lines of JSON. See docs/rpc.md."""

from pinfold.cli.rpc.channel import Channel, open_channel
from pinfold.cli.rpc.server import Server

__all__ = ["Channel", "Server", "open_channel"]
