"""A model's script surveys a real source tree, mends a file and runs its tests in a container."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

from pinfold.testing import call
from tests.support.backends import flags_for, options_for

TEST = """\
import os, unittest
from lib import colorsys

class Colours(unittest.TestCase):
    def test_value(self):
        self.assertEqual(colorsys.rgb_to_hsv(0.25, 0.5, 0.5)[2], 0.5)

    def test_this_is_the_container(self):
        self.assertEqual(os.environ["HOME"], "/pinfold-home")
"""
SCRIPT = r"""
const test = async () => (await tools.bash({command: "python3 -B -m unittest check"})).exit_code;
const paths = (await tools.find({pattern: "*.py"})).split("\n").filter(Boolean);
const texts = await Promise.all(paths.map((path) => tools.read({path})));
const broken = paths.filter((path, at) => texts[at].includes("maxc = min(r, g, b)"));
const before = await test();
for (const path of broken) {
  const content = (await tools.read({path})).replaceAll("maxc = min(", "maxc = max(");
  await tools.write({path, content});
}
return {files: paths.length, broken, before, after: await test()};
"""


def copy_sources(target, count):
    """The standard library, made up to `count` files from installed packages if it has no tests."""
    stdlib, packages = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
    sources = [(stdlib, path) for path in sorted(stdlib.glob("*.py"))]
    sources += [(stdlib, path) for path in sorted(stdlib.glob("[!st]*/**/*.py"))]
    sources += [(packages, path) for path in sorted(packages.glob("p*/**/*.py"))]
    for root, path in sources[:count]:
        (target / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target / path.relative_to(root))


def test_survey_edit_and_test_in_docker(pinfold, model, workspace):
    docker = flags_for(options_for("docker"))
    copy_sources(workspace / "lib", 1000)
    (workspace / "check.py").write_text(TEST)
    target = workspace / "lib" / "colorsys.py"
    original = target.read_text()
    target.write_text(original.replace("maxc = max(", "maxc = min("))
    subprocess.run("git init -q && git add .", shell=True, cwd=workspace, check=True)

    model.play([call("codemode", code=SCRIPT), "Mended."])
    assert pinfold("-p", *docker, "Mend the colour bug").stdout == "Mended.\n"

    (result,) = model.requests[1].tool_results
    assert result.endswith('{"files":1001,"broken":["lib/colorsys.py"],"before":1,"after":0}')
    assert len(result) < 200
    assert len(model.requests[1].body) - len(model.requests[0].body) < len(SCRIPT) + 600
    assert target.read_text() == original
    changed = subprocess.check_output(["git", "diff", "--name-only"], cwd=workspace, text=True)
    assert changed == "lib/colorsys.py\n"
