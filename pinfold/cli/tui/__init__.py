"""The terminal interface. `parts` knows nothing of the agent; the modules here join the two."""
