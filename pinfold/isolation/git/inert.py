"""Which of git's settings cannot make it run a program or touch a file outside the workspace.

They are listed, and not the others: git and its helpers keep adding settings that name commands.
"""

import re
from pathlib import Path

from pinfold.isolation.git.config import Setting
from pinfold.isolation.paths import follow

_ANY_VALUE = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|eol
        |precomposeunicode|autocrlf|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone)
    | (user|author|committer)\.(name|email) | (commit|tag)\.gpgsign | init\.defaultbranch
    | branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base|github-pr-[a-z-]+)
    | remote\..+\.(fetch|tagopt|prune|gh-resolved) | submodule\.(.+\.)?active
    | pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune | rerere\.enabled
    | merge\.(conflictstyle|ff) | gc\.auto | maintenance\.auto | index\.(sparse|version)
    | lfs\.(repositoryformatversion|.+\.access) | (advice|color)\..+
    """,
    re.VERBOSE,
)
_ONE_WORD = re.compile(
    r"branch\..+\.(remote|pushremote)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees)"
)
_OF_A_REMOTE = re.compile(r"remote\..+\.(url|promisor|partialclonefilter)|submodule\..+\.url")
_NETWORK_URL = re.compile(r"(https?|ssh|git)://\w\S*|\w[\w.@-]*:[\w~]\S*")


def is_inert(setting: Setting, file: Path, workspace: Path, *, may_add_remotes: bool) -> bool:
    """A new remote runs nothing, but in a repository of the user's it would take their pushes."""
    key, value = setting
    if _ONE_WORD.fullmatch(key):
        return re.fullmatch(r"[\w.-]+", value) is not None and value != ".."
    if key == "core.worktree":
        work_tree = follow(file.parent / value).real
        return work_tree.is_relative_to(workspace) and ".git" not in work_tree.parts
    if _OF_A_REMOTE.fullmatch(key) and may_add_remotes:
        # A push to a folder runs that folder's hooks, which are watched only in the workspace.
        is_inside = value.startswith("/") and follow(value).real.is_relative_to(workspace)
        return is_inside or not key.endswith(".url") or bool(_NETWORK_URL.fullmatch(value))
    return _ANY_VALUE.fullmatch(key) is not None
