"""`python -m pinfold`."""

import os
import sys

# `-m` puts the working folder first on the path, so a project's `json.py` would run on the host.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from pinfold.cli import main

main()
