"""Components of a terminal interface. They turn text and a width into lines, and know no agent.

Two rules keep foreign text harmless. It passes through `text.clean` before it is styled, so it
holds no control sequence. And it is always indented, so only Pinfold draws in the first column.
"""
