"""What `apply` will not take over, since it could make the host run or lose something."""

import os
import re
import stat
from collections.abc import Collection

from pinfold.isolation.checkpoints.merge import Merge
from pinfold.isolation.checkpoints.scope import Roots, is_git_folder, path_in
from pinfold.isolation.checkpoints.snapshot import WORK, Change, find, is_beneath, lineage
from pinfold.isolation.git.rules import controls_at
from pinfold.isolation.paths import follow

_MAX_LINKS = 40
# Some file systems ignore these characters in a name, and its case.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_OF_A_REPOSITORY = {"head", "objects", "refs", "commondir", "config", "hooks"}


def take_harmless(
    merge: Merge, found: list[Change], roots: Roots, protected: Collection[str]
) -> None:
    guarded = {*protected, *_git_controls(merge, found, roots)}
    for change in found:
        if is_beneath(change.path, merge.left):
            continue
        if is_beneath(change.path, guarded):
            merge.left[change.path] = "hooks, git's config and read-only files are never taken over"
        elif _is_part_of_a_repository(merge, change.path):
            merge.left[change.path] = "a repository is never added, replaced or deleted"
        elif (
            (new := change.new)
            and stat.S_ISLNK(new.mode)
            and _leads_astray(merge, change.path, roots)
        ):
            merge.left[change.path] = "a link that leads out of the workspace or into .git"
        else:
            merge.take(change._replace(new=new and new._replace(mode=_plain(new.mode))))


def _plain(mode: int) -> int:
    return mode if stat.S_ISDIR(mode) else mode & ~(stat.S_ISUID | stat.S_ISGID)


def _is_dot_git(name: str) -> bool:
    return _IGNORED.sub("", name).lower().rstrip(". ") in (".git", "git~1")


def _git_controls(merge: Merge, found: list[Change], roots: Roots) -> set[str]:
    """Git's config may name hooks and includes among the ordinary files."""
    workspace = roots[WORK]
    folders = {folder for change in found for folder in lineage(change.path.rpartition("/")[0])}
    work_trees = [workspace / f.partition("/")[2] for f in folders if merge.now(f"{f}/.git")]
    controls = controls_at(work_trees, workspace, dict.fromkeys(roots.values(), "write"))
    files = controls.files | controls.named_files
    routes = [follow(file) for file, role in files.items() if role != "pointer"]
    paths = (path_in(roots, path) for real, links in routes for path in (real, *links))
    return set(filter(None, paths))


def _is_part_of_a_repository(merge: Merge, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    if any(map(_is_dot_git, path.split("/"))):
        return True
    if name.lower() not in _OF_A_REPOSITORY or not folder:
        return False
    trees = (merge.store.tree(find(merge.store, s, folder)) for s in (merge.target, merge.current))
    names = {"HEAD" if n.lower() == "head" else n.lower() for tree in trees for n in tree}
    return ("refs" in names and is_git_folder("", names)) or {"HEAD", "commondir"} <= names


def _leads_astray(merge: Merge, path: str, roots: Roots) -> bool:
    """Follows the link as the host would afterwards, through the links of both sides."""
    place: list[str] = []
    steps, links, inside = path.split("/")[::-1], 0, f"{roots[WORK]}/"
    while steps:
        step = steps.pop()
        if step == "..":
            place.pop()
        elif step not in ("", "."):
            place.append(step)
        if not place or _is_dot_git(step):
            return True
        here = "/".join(place)
        entry = find(merge.store, merge.target, here) or merge.now(here)
        if entry and stat.S_ISLNK(entry.mode) and (links := links + 1) <= _MAX_LINKS:
            target = os.fsdecode(entry.content)
            if target.startswith("/") and not f"{target}/".startswith(inside):
                return True
            place = [WORK] if target.startswith("/") else place[:-1]
            steps += target[len(inside) * target.startswith("/") :].split("/")[::-1]
    return False
