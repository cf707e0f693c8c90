"""In the CI image, `--ci --sandbox host` keeps the model's key from commands."""

import itertools
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pinfold.isolation.backends.docker.ci_image import build_ci_image
from tests.support.engine import builder, default_image, engine

EXAMPLES = Path(__file__).parents[2] / "examples" / "ci"

# Runs a script beside a model that makes one call, and prints what the model got back.
WITH_MODEL = """
import os, subprocess, sys
from pinfold.testing import ScriptedModel, call

command, script = sys.argv[1:]
with ScriptedModel([call("bash", command=command), "done"]) as model:
    model.install(os.environ["PINFOLD_DIR"], cost={"input": 1, "output": 1})
    subprocess.run(["sh", "-ec", script], stdin=subprocess.DEVNULL, check=True)
print(model.requests[1].tool_results)
"""

_numbers = itertools.count()


@pytest.fixture(scope="session")
def docker_compose_command():
    default_image()
    if shutil.which("docker-compose"):
        return "docker-compose"
    if subprocess.run("docker compose version", shell=True, capture_output=True).returncode:
        pytest.skip("install Docker Compose")
    return "docker compose"


@pytest.fixture(scope="session")
def docker_setup(docker_compose_command):
    with builder() as images:
        build_ci_image(images, "pinfold-test:ci")
    return ["up -d"]


@pytest.fixture
def step(docker_services, docker_compose_project_name):
    """Runs a step of a job: as root, with a key, in a checkout that is another user's."""
    folder = f"/job{next(_numbers)}"
    labels = [f"com.docker.compose.project={docker_compose_project_name}"]
    variables = {"OPENAI_API_KEY": "key-in-environment", "PINFOLD_DIR": f"{folder}/agent"}
    with engine().client() as api:
        (job,) = api.containers(filters={"label": labels})

        def run(script, *arguments, code=0):
            argv = ["bash", "-ec", f"mkdir -p {folder}/repo; cd {folder}/repo; {script}", "step"]
            started = api.exec_create(job, [*argv, *arguments], environment=variables)
            output = api.exec_start(started).decode(errors="replace")
            assert api.exec_inspect(started)["ExitCode"] == code, output
            return output.strip()

        run("""
            mkdir $PINFOLD_DIR
            echo '{"openai": {"type": "api_key", "key": "key-in-file"}}' > $PINFOLD_DIR/auth.json
            git init -q . && echo one > file && git add file && git commit -qm first
            chown -R 1001:1002 . && echo secret > roots && chmod 600 roots
        """)
        yield run


def with_model(step, command, script):
    return step('/opt/pinfold/bin/python -c "$@"', WITH_MODEL, command, script)


def what_the_model_finds(step, flags=""):
    command = (
        "env | grep -a key-in | sed s/^/own:/; "
        "cat /proc/[0-9]*/environ 2>/dev/null | grep -ao 'key-in-[a-z]*' | sed s/^/proc:/; "
        "cat ../agent/auth.json; echo I am $(id -un)"
    )
    return with_model(step, command, f"pinfold --sandbox host {flags} -p go")


def test_commands_cannot_get_the_key(step):
    found = what_the_model_finds(step, "--ci")
    assert "I am sandbox" in found
    assert "key-in" not in found


def test_control_plain_host_cleans_only_the_environment(step):
    found = what_the_model_finds(step)
    assert "own:" not in found
    assert "proc:key-in-environment" in found and "key-in-file" in found


def test_commands_use_the_checkout_and_later_steps_the_results(step):
    step("echo shared > ../store; ln ../store linked; ln -s ../store pointer")
    step(
        'pinfold exec --ci --sandbox host -- bash -ec "$1"',
        """
        echo two >> file; chmod +x file; mkdir out; echo built > out/result
        git add file out; git commit -qm second
        if echo changed 2>/dev/null > ../store; then exit 1; fi
        """,
    )
    assert step("git log --format=%s; cat out/result ../store").split() == [
        *("second", "first", "built", "shared")
    ]
    owners = step("stat -c %u:%g . file out/result .git/index roots ../store").split()
    assert owners == ["1001:1002"] * 4 + ["0:0"] * 2


def test_the_run_after_a_killed_one_gives_the_checkout_back(step):
    step("""
        pinfold exec --ci --sandbox host -- sh -c 'touch begun; sleep 60' </dev/null &
        until [ -e begun ]; do kill -0 $!; sleep 0.02; done
        kill -9 $!
    """)
    assert step("stat -c %U .; git log --format=%s").split() == ["sandbox", "first"]
    step("pinfold exec --ci --sandbox host -- true")
    assert step("stat -c %u . begun roots").split() == ["1001", "1001", "0"]


def test_an_agent_folder_in_the_checkout_is_refused(step):
    said = step("PINFOLD_DIR=$PWD/agent pinfold exec --ci --sandbox host -- true", code=2)
    assert "auth.json lies in" in said


def test_a_key_on_the_command_line_is_refused(step):
    said = step("pinfold --ci --sandbox host --api-key key -p go </dev/null", code=2)
    assert "--api-key would give them the key" in said


def test_a_job_that_is_not_root_is_refused(step):
    said = step("runuser -u sandbox -- pinfold exec --ci --sandbox host -- true", code=2)
    assert "Pinfold must be root" in said


def test_the_github_example(step):
    job = yaml.safe_load((EXAMPLES / "github-container.yml").read_text())["jobs"]["fix"]
    script = "\n".join(each["run"] for each in job["steps"] if "run" in each)
    with_model(step, "echo fixed > file", script)
    assert "+fixed" in step(f"cat {job['steps'][-1]['with']['path']}")


def test_the_gitlab_example(step):
    job = yaml.safe_load((EXAMPLES / "gitlab.yml").read_text())["fix"]
    step("git remote add origin https://ci:job-token@example.com/repo.git")
    script = "\n".join(["CI_PROJECT_URL=https://example.com/repo", *job["script"]])
    found = with_model(step, "echo fixed > file; cat .git/config", script)
    assert "example.com" in found and "job-token" not in found
    assert "+fixed" in step(f"cat {job['artifacts']['paths'][0]}")
