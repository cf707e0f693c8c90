"""Brings one package into a draft folder, and learns its pins. None of its code runs."""

import re
import tomllib
from collections.abc import Sequence
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import unquote

from pinfold import jsonfile
from pinfold.errors import SetupError
from pinfold.harness.extensions.sources import ENTRY_POINT
from pinfold.harness.files import decode
from pinfold.harness.packages.contents import Package, Receipt
from pinfold.harness.packages.entries import Entry, is_text_list
from pinfold.harness.packages.programs import InstallError, Programs
from pinfold.harness.packages.sources import Source
from pinfold.harness.packages.unpacking import copy, unpack
from pinfold.harness.packages.wheels import LIBRARY, install_wheels
from pinfold.harness.trees import MAX_BYTES, Disk
from pinfold.isolation.hostfiles import read_inside

FILES = "files"
# The commit's own files, whatever its .gitattributes asks for: no filter runs.
_PLAIN_FILES = "* -filter -export-ignore -export-subst -ident -text\n"


def fetch(
    source: Source, pins: Sequence[str], draft: Path, programs: Programs
) -> tuple[Entry, Receipt]:
    """`pins` are versions that its wheels must agree with. A path must be real, and vetted."""
    if source.kind == "pypi":
        return _from_pypi(source, pins, draft, programs)
    if source.kind == "npm":
        return Entry(_from_npm(source, draft / FILES, programs)), Receipt([FILES])
    if source.kind == "git":
        entry = Entry(_from_git(source, draft / FILES, programs))
    else:
        is_file = Path(source.location).is_file()
        folder = draft / FILES / "extensions" if is_file else draft / FILES
        entry = Entry(source, digest=copy(Path(source.location), folder))
    return _with_python_project(entry, pins, draft, programs)


def _from_pypi(
    source: Source, pins: Sequence[str], draft: Path, programs: Programs
) -> tuple[Entry, Receipt]:
    installed = install_wheels([source.location + source.version], pins, draft, programs)
    if (own := installed.pop(source.name, None)) is None:
        raise InstallError("It is in Pinfold's own environment already.")
    tops = {file.parts[0] for file in own.files or () if len(file.parts) > 1}
    roots = [f"{LIBRARY}/{top}" for top in sorted(tops) if top.isidentifier()]
    declared = own.entry_points.select(group=ENTRY_POINT)
    points = {each.name: f"{each.module}:{each.attr or ''}" for each in declared}
    entry = Entry(source._replace(version=f"=={own.version}"), dependencies=_pinned(installed))
    return entry, Receipt(roots, [LIBRARY], points)


def _from_npm(source: Source, folder: Path, programs: Programs) -> Source:
    scratch = programs.scratch / "npm"
    scratch.mkdir()
    options = ["--ignore-scripts", "--no-update-notifier", "--prefer-online", "--loglevel=error"]
    wanted = f"{source.name}@{source.version or 'latest'}"
    npm = programs.require("npm")
    programs.run(npm, "pack", *options, f"--pack-destination={scratch}", "--", wanted)
    if (archive := next(scratch.glob("*.tgz"), None)) is None:
        raise InstallError("npm saved no archive. Is dry-run set in its configuration?")
    unpack(archive, folder)
    version = jsonfile.read(folder / "package.json", required=True).get("version")
    if not (isinstance(version, str) and re.fullmatch(r"[0-9][0-9A-Za-z.+-]*", version)):
        raise InstallError("Its package.json has no version.")
    return source._replace(version=version)


def _from_git(source: Source, folder: Path, programs: Programs) -> Source:
    if source.url.startswith("file://") and programs.is_exposed(unquote(source.url[7:])):
        raise SetupError(
            "That repository is in the workspace, where Pinfold never runs git. "
            "Install it as a path."
        )
    repository, archive = programs.scratch / "git", programs.scratch / "git.tar"
    git = [programs.require("git"), f"--git-dir={repository}"]
    for setting in ("core.hooksPath=/dev/null", "maintenance.auto=false", "gc.auto=0"):
        git += ["-c", setting]
    programs.run(*git, "init", "--bare", "--template=")
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info/attributes").write_text(_PLAIN_FILES)
    fetching, ref = [*git, "fetch", "--quiet", "--no-recurse-submodules"], source.version or "HEAD"
    try:
        programs.run(*fetching, "--depth=1", "--", source.url, ref)
        ref = "FETCH_HEAD"
    except InstallError as shallow:
        # A short commit id cannot be asked for, and some servers give no single commit.
        is_id = re.fullmatch("[0-9a-f]{7,64}", ref)
        if not is_id and "shallow" not in str(shallow):
            raise
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"] if is_id else [ref]
        programs.run(*fetching, "--", source.url, *refs)
        ref = ref if is_id else "FETCH_HEAD"
    try:
        commit = programs.run(*git, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    except InstallError:
        raise InstallError(f"The repository has no commit {ref}.") from None
    programs.run(*git, "archive", "--prefix=top/", f"--output={archive}", commit)
    unpack(archive, folder)
    return source._replace(version=commit)


def _with_python_project(
    entry: Entry, pins: Sequence[str], draft: Path, programs: Programs
) -> tuple[Entry, Receipt]:
    requirements, points = _python_project(draft / FILES)
    libraries = [FILES, f"{FILES}/src"] if points else []
    receipt = Receipt([FILES], libraries, points)
    package = Package(entry, "user", str(draft), Disk([]), receipt)
    # Without an extension, its pyproject.toml is about something else, such as its own tests.
    if requirements and (points or package.extensions(lambda path, reason: None)[0]):
        installed = install_wheels(requirements, pins, draft, programs)
        entry = entry._replace(dependencies=_pinned(installed))
        receipt = receipt._replace(libraries=[*libraries, LIBRARY])
    return entry, receipt


def names_entry_points(folder: Path) -> bool:
    return bool(_python_project(folder)[1])


def _python_project(folder: Path) -> tuple[list[str], dict[str, str]]:
    """The dependencies and entry points in the text of its pyproject.toml. Nothing is built."""
    if not (path := folder / "pyproject.toml").exists():
        return [], {}
    try:
        project = tomllib.loads(decode(read_inside(folder, path, MAX_BYTES))).get("project", {})
        requirements = project.get("dependencies", [])
        points = project.get("entry-points", {}).get(ENTRY_POINT, {})
        if not (is_text_list(requirements) and is_text_list([*points.values()])):
            raise ValueError("dependencies and entry points are text")
    except (ValueError, AttributeError, RecursionError) as error:
        raise InstallError(f"Its pyproject.toml is malformed: {error}.") from None
    return requirements, points


def _pinned(installed: dict[str, Distribution]) -> list[str]:
    return [f"{name}=={each.version}" for name, each in sorted(installed.items())]
