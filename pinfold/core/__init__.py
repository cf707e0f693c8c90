"""The mechanism of an agent: messages, events, tools, the dispatcher and the loop."""
