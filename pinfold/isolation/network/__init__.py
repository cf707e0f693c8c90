"""A sandbox's only ways in and out: an allowlist proxy and published ports.

Both run on the host and travel over the worker's stream. Nothing is imported here, because the
policy needs `rules` on every start, and the proxy is loaded by the first connection.
"""
