"""The text work behind `edit`. Its time grows with the size of the file plus that of the edits."""

from pinfold.tools.editing.diff import describe_changes
from pinfold.tools.editing.matching import plan_splices
from pinfold.tools.editing.splices import apply_splices

__all__ = ["apply_splices", "describe_changes", "plan_splices"]
