"""What is particular to pods. The namespace enforces `restricted`, and we have only our role."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pinfold.isolation import Policy, SandboxUnavailable, open_sandbox
from pinfold.isolation.backends.containers import Account
from pinfold.isolation.backends.kubernetes import KubernetesBackend, manifest
from pinfold.isolation.layers import limited
from pinfold.isolation.mirror.layout import Layout
from pinfold.isolation.plan import make_plan
from pinfold.isolation.probes.scene import shell
from tests.remote.conftest import as_admin
from tests.support.agents import wait_until

MANIFESTS = Path(__file__).parents[2] / "examples" / "kubernetes"
CLIENT = """
import asyncio, sys
from pinfold.isolation import open_sandbox
from pinfold.isolation.backends.kubernetes import KubernetesBackend
async def main():
    backend = KubernetesBackend(patience=25)
    async with open_sandbox(backend, image=sys.argv[1], workspace=".") as box:
        print(box.backend.jobs[0], flush=True)
        await box.exec(["sleep", "300"])
asyncio.run(main())
"""


async def refusal(workspace, backend="kubernetes", **options):
    with pytest.raises(SandboxUnavailable) as raised:
        async with open_sandbox(backend, workspace=workspace, **options):
            pass
    return str(raised.value)


def is_gone(job):
    return not as_admin("get", "jobs,pods", "-oname", f"-l{manifest.NAME_LABEL}={job}")


@pytest.fixture
def namespace(cluster):
    name = f"test-{os.urandom(4).hex()}"
    as_admin("create", "namespace", name)
    as_admin("apply", "-n", name, "-f", MANIFESTS)
    yield name
    as_admin("delete", "namespace", name, "--wait=false")


async def test_no_kubectl(workspace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs kubectl" in await refusal(workspace)


def test_a_limit_cannot_accept_an_open_network_but_can_forbid_it(workspace):
    accepting = Policy(allow_open_network=True)
    assert limited(accepting, Policy(), workspace).allow_open_network
    assert not limited(Policy(), accepting, workspace).allow_open_network
    for limit in (Policy(allow_net=("*",)), Policy(allow_open_network=False)):
        assert not limited(accepting, limit, workspace).allow_open_network


@pytest.mark.cluster
class TestPods:
    async def test_it_has_limits_and_nothing_of_the_cluster(self, cluster, workspace):
        async with open_sandbox(**cluster, workspace=workspace, policy=Policy(memory="64m")) as box:
            look = "cat /proc/*/environ 2>&- | tr '\\0' '\\n' | grep '^KUBE.*=.'"
            assert await shell(box, f"{look}; ls /var/run/secrets 2>&-") == ""
            assert "full" in await shell(
                box, "dd if=/dev/zero of=/dev/null bs=8M count=1 && echo full"
            )
            assert "Killed" in await shell(box, "dd if=/dev/zero of=/dev/null bs=99M count=1; true")

    async def test_causes(self, cluster, workspace, monkeypatch):
        assert "rbac.yaml" in await refusal(workspace, KubernetesBackend(namespace="default"))
        assert "cannot get the image" in await refusal(workspace, image="127.0.0.1:1/absent")
        assert "refuses the pod" in await refusal(workspace, runtime="absent")
        monkeypatch.setenv("PINFOLD_IMAGE_REGISTRY", "127.0.0.1:1")
        assert "pinfold image build" in await refusal(workspace)
        config = workspace.parent / "config"
        config.write_text(Path(os.environ["KUBECONFIG"]).read_text().replace(":6443", ":1"))
        monkeypatch.setenv("KUBECONFIG", str(config))
        assert "cluster-info" in await refusal(workspace)

    async def test_a_pod_that_fits_no_node(self, cluster, workspace, monkeypatch):
        pod = manifest.Manifest._pod
        nowhere = {"nodeSelector": {"absent": "label"}}
        monkeypatch.setattr(manifest.Manifest, "_pod", lambda self: pod(self) | nowhere)
        assert "no node can take it" in await refusal(workspace, KubernetesBackend(patience=1))

    async def test_an_open_network_must_be_accepted(self, cluster, namespace, workspace):
        backend, image = KubernetesBackend(namespace=namespace), cluster["image"]
        # The node's firewall lets this pod through, as a plugin that enforces nothing would.
        rule = ["INPUT", "-p", "tcp", "--dport", "6443", "-j", "ACCEPT"]
        subprocess.run(["iptables", "-I", *rule], check=True)
        try:
            assert "it reached the API server" in await refusal(workspace, backend, image=image)
            as_admin("delete", "networkpolicies", "--all", "-n", namespace)
            assert "network-policy.yaml" in await refusal(workspace, backend, image=image)
            policy = Policy(allow_open_network=True)
            async with open_sandbox(
                backend, workspace=workspace, image=image, policy=policy
            ) as box:
                assert await shell(box, "echo in") == "in\n"
        finally:
            subprocess.run(["iptables", "-D", *rule], check=True)

    @pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
    def test_it_ends_with_its_client(self, cluster, workspace, blow):
        command = [sys.executable, "-c", CLIENT, cluster["image"]]
        with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE, text=True) as client:
            try:
                job = client.stdout.readline().strip()
                assert not is_gone(job)
                client.send_signal(blow)
                wait_until(lambda: is_gone(job), 90)
            finally:
                client.kill()

    def test_it_ends_if_no_client_connects(self, cluster, workspace, pinfold):
        plan = make_plan(workspace, workspace, Policy(), print, cluster["image"])
        layout = Layout(plan, Account(1000, 1000), {manifest.PULSE_INSIDE: ""})
        job = manifest.Manifest("unattended", plan, layout, [], patience=1).job()
        del job["spec"]["ttlSecondsAfterFinished"]
        subprocess.run(["kubectl", "create", "-f-"], input=json.dumps(job), text=True, check=True)
        as_admin("wait", "job/unattended", "--for=condition=Complete", "--timeout=90s")
        no_engine = os.environ | {"DOCKER_HOST": f"unix://{workspace}/none"}
        assert "job unattended" not in pinfold("prune", env=no_engine).stdout
        assert "job unattended" in pinfold("prune", "--kubernetes", env=no_engine).stdout
