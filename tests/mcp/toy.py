"""A stdio server that starts at once and misbehaves on request. It needs no package."""

import json
import os
import signal
import subprocess
import sys
import time

HABITS = sys.argv[1:]
TOOLS = ["echo", "about", "fail", "die", "hang", "crawl", "grow", "shrink", "touch", "cancelled"]
TOOLS += ["a-b", "a.b", "long" * 20, "garble"]
TOOLS += [f"filler_{number}" for number in range(1000) if "many" in HABITS]
CANCELLED = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments, token):
    if name == "about":
        return {"cwd": os.getcwd(), "env": dict(os.environ), "pid": os.getpid(), "argv": HABITS}
    if name == "die":
        sys.exit("out of cheese")
    if name == "touch":
        with open(arguments["path"], "w"):
            pass
    if name == "crawl":
        for step in range(6):
            time.sleep(0.25)
            send(method="notifications/progress", params={"progressToken": token, "progress": step})
    if name == "grow":
        TOOLS.append("sprout")  # And says nothing of it.
    if name == "shrink":
        TOOLS.remove("echo")
        send(method="notifications/tools/list_changed")
    return {"ids": CANCELLED} if name == "cancelled" else {"tool": name, **arguments}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "toy", "version": "1"}, "instructions": "A toy.\nBe kind."}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        tools = [
            {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}}
            for name in TOOLS[start : start + 400]
        ]
        return {"tools": tools} | ({"nextCursor": str(start + 400)} if TOOLS[start + 400 :] else {})
    if params["name"] == "hang":
        return None
    if params["name"] == "garble":
        return {"content": "no list"}
    value = call(params["name"], params.get("arguments", {}), params["_meta"]["progressToken"])
    text = {"type": "text", "text": json.dumps(value)}
    return {"content": [text], "structuredContent": value, "isError": params["name"] == "fail"}


def main():
    if "broken" in HABITS:
        sys.exit("no such database")
    if "stubborn" in HABITS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)", *HABITS])
    print("Toy server ready!", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "notifications/cancelled":
            CANCELLED.append(request["params"]["requestId"])
        if "id" in request and "mute" not in HABITS:
            result = answer(request["method"], request.get("params", {}))
            if result is not None:
                send(id=request["id"], result=result)
    if "stubborn" in HABITS:
        time.sleep(100)


if __name__ == "__main__":
    main()
