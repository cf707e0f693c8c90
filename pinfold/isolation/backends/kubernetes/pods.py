"""Follows a Job's pod: until it runs, and once it has ended. It says why, in the user's terms."""

import asyncio
import json
import time

from pinfold.isolation.backends.docker.images import RUNTIME, SANDBOX
from pinfold.isolation.backends.kubernetes.inside import REACHED
from pinfold.isolation.backends.kubernetes.kubectl import Json, Kubectl, failure
from pinfold.isolation.backends.kubernetes.manifest import LABELS, NAME_LABEL, START_SECONDS
from pinfold.isolation.backends.kubernetes.network import open_network
from pinfold.isolation.errors import SandboxUnavailable
from pinfold.isolation.plan import Notice, Notify

_QUIET_SECONDS = 4
_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_BROKEN = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_ONE_LINE_EACH = '--output=jsonpath={.metadata.name} {.status}{"\\n"}'


def selector(job: str) -> str:
    return f"--selector={NAME_LABEL}={job}"


async def running_pod(kubectl: Kubectl, job: str, patience: int, notify: Notify) -> str:
    """The pod's name. One that fits no node gets `patience` seconds, as a cluster may grow."""
    began, pod, told = time.monotonic(), "", ""
    status: Json = {}
    # The request's time limit ends the watch if we are killed.
    watching = ("--watch", f"--request-timeout={START_SECONDS}s", _ONE_LINE_EACH)
    async with kubectl.running("get", "pods", selector(job), *watching) as watch:
        assert watch.stdout and watch.stderr
        while not _is_running(status):
            try:
                line = await asyncio.wait_for(watch.stdout.readline(), _QUIET_SECONDS)
            except TimeoutError:
                obstacle = await _obstacle(kubectl, pod or job, status)
                is_stuck = not status.get("initContainerStatuses")
                if time.monotonic() - began > (patience if is_stuck else START_SECONDS - 30):
                    raise SandboxUnavailable(
                        f"The pod did not start: {obstacle}\nFree some room in the cluster, "
                        "or see `kubectl get events` for more."
                    ) from None
                if obstacle != told:
                    notify(Notice("progress", f"Waiting for the pod: {(told := obstacle)}"))
                continue
            if not line:
                raise failure(await watch.stderr.read())
            pod, _, text = line.decode().partition(" ")
            status = json.loads(text)
            _raise_if_failed(status)
    return pod


async def cause_of_end(kubectl: Kubectl, job: str) -> str | None:
    """None if the pod is still well."""
    try:
        pods = await kubectl.get("pods", selector(job), "--request-timeout=5s")
    except SandboxUnavailable:
        return "the cluster no longer answers"
    if not pods or pods[0]["metadata"].get("deletionTimestamp"):
        return "its pod was deleted"
    status = pods[0]["status"]
    if status.get("reason"):
        return f"its pod was ended ({status['reason']}: {status.get('message')})"
    for container in _containers(status):
        if ended := container["state"].get("terminated"):
            is_memory = ended.get("reason") == "OOMKilled"
            return "it ran out of memory (see --memory)" if is_memory else "its pod ended"
    return None


async def prune(kubectl: Kubectl) -> list[str]:
    """Delete the finished Jobs that a cluster has kept, and return a line for each."""
    jobs = await kubectl.get("jobs", *(f"--selector={k}={v}" for k, v in LABELS.items()))
    names = [job["metadata"]["name"] for job in jobs if _has_finished(job["status"])]
    if names:
        await kubectl.run("delete", "jobs", "--ignore-not-found", *names)
    return [f"job {name}" for name in names]


def _has_finished(status: Json) -> bool:
    met = {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}
    return bool(met & {"Complete", "Failed"})


def _containers(status: Json) -> list[Json]:
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _is_running(status: Json) -> bool:
    containers = status.get("containerStatuses", ())
    return bool(containers) and all("running" in each["state"] for each in containers)


def _raise_if_failed(status: Json) -> None:
    for container in _containers(status):
        waiting, ended = (container["state"].get(key, {}) for key in ("waiting", "terminated"))
        if waiting.get("reason") in _NO_IMAGE:
            raise _no_image(container["image"], waiting.get("message", waiting["reason"]))
        if container["name"] == "gate" and ended.get("exitCode") == REACHED:
            cause = f"it reached the API server at {ended.get('message')}, despite the policy"
            raise open_network(cause, "Use a network plugin that enforces NetworkPolicy.")
        if waiting.get("reason") in _BROKEN or ended.get("exitCode"):
            state = waiting or ended
            said = (state.get("message") or state.get("reason", "")).strip()[-1000:]
            raise SandboxUnavailable(
                f"The pod's container {container['name']} did not start: {said}\n"
                "Check that the images are for Linux and for the nodes' processor."
            )
    if status.get("phase") in ("Failed", "Succeeded"):
        said = status.get("message", "it ended at once")
        raise SandboxUnavailable(f"The pod did not start: {said}\nSee `kubectl get events`.")


def _no_image(image: str, said: str) -> SandboxUnavailable:
    advice = "Check its name, and the service account's imagePullSecrets if it is private."
    if tag := next((each.tag for each in (RUNTIME, SANDBOX) if image.endswith(each.tag)), None):
        advice = (
            f"Run `pinfold image build`, push {tag} to a registry as REGISTRY/{tag}, and set "
            "PINFOLD_IMAGE_REGISTRY=REGISTRY. Or load it onto the nodes."
        )
    return SandboxUnavailable(f"The cluster cannot get the image {image}: {said}\n{advice}")


async def _obstacle(kubectl: Kubectl, subject: str, status: Json) -> str:
    for condition in status.get("conditions", ()):
        if condition.get("reason") == "Unschedulable":
            return f"no node can take it. {condition.get('message')}"
    events = await kubectl.get("events", f"--field-selector=involvedObject.name={subject}")
    for event in events:
        if event.get("reason") == "FailedCreate":
            raise SandboxUnavailable(
                f"The cluster refuses the pod: {event['message']}\n"
                "Lower --memory or --cpus, check --runtime, or ask the cluster's administrator."
            )
    return str(events[-1].get("message")) if events else "the cluster has not taken it up yet."
