"""How fast the proxy carries bytes, and what a download does to tool calls beside it.

Usage: python benchmarks/proxy.py [BACKEND]    (bwrap by default; needs curl in the sandbox)
"""

import asyncio
import multiprocessing
import socket
import statistics
import sys
import tempfile
from contextlib import suppress

from measure import elapsed_ms, print_table

from pinfold.isolation import Policy, Sandbox, open_sandbox

SIZE = 500 * 10**6
BLOCK = bytes(10**6)
TARGET_MB_PER_SECOND = 100
# Below this, neither a person nor a model notices a call's delay.
TARGET_CALL_MS = 50
# How curl gets to the host's port: through the proxy in both its forms, or by the mirrored port.
ROADS = {"plain HTTP": [], "CONNECT": ["--proxytunnel"], "mirrored port": ["--noproxy", "*"]}


def serve(server: socket.socket) -> None:
    while True:
        with server.accept()[0] as client, suppress(ConnectionError):
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % SIZE)
            for _ in range(SIZE // len(BLOCK)):
                client.sendall(BLOCK)


def curl(port: int, flags: list[str]) -> list[str]:
    report = ["-o", "/dev/null", "-w", "%{size_download} %{time_total}"]
    return ["curl", "-fsS", *report, *flags, f"http://127.0.0.1:{port}/"]


def speed(report: bytes) -> float:
    size, seconds = map(float, report.split())
    if size != SIZE:
        sys.exit(f"The download ended after {size:.0f} of {SIZE} bytes.")
    return size / seconds / 10**6


async def download(box: Sandbox, argv: list[str]) -> float:
    return speed((await box.exec(argv)).stdout)


async def calls_beside(box: Sandbox, work: "asyncio.Future[object]") -> list[float]:
    times = []
    while not work.done():
        times.append(await elapsed_ms(lambda: box.read_file("small")))
        await asyncio.sleep(0.002)
    await work
    return times


async def measure(backend: str, port: int, folder: str) -> bool:
    async with open_sandbox("host", workspace=folder) as host:
        direct = statistics.median([await download(host, curl(port, [])) for _ in range(3)])
    speeds = [["no sandbox, no proxy", direct, "", ""]]
    policy = Policy(allow_net=(f"127.0.0.1:{port}",))
    async with open_sandbox(backend, workspace=folder, policy=policy) as box:
        await box.write_file("small", b"x" * 1000)
        calls = {"nothing": await calls_beside(box, asyncio.create_task(asyncio.sleep(1)))}
        for road, flags in ROADS.items():
            argv = curl(port, flags)
            rate = statistics.median([await download(box, argv) for _ in range(3)])
            speeds.append([road, rate, f"{rate / direct:.2f}", rate >= TARGET_MB_PER_SECOND])
            calls[road] = await calls_beside(box, asyncio.create_task(download(box, argv)))

    waits = []
    for road, times in calls.items():
        slow = statistics.quantiles(times, n=100, method="inclusive")[-1]
        waits.append([road, statistics.median(times), slow, slow <= TARGET_CALL_MS])
    print_table([f"Download on {backend}", "MB/s", "Of direct", "Met"], speeds)
    print_table(["Read a file beside", "Median, ms", "99th percentile, ms", "Met"], waits)
    return all(row[-1] for row in [*speeds[1:], *waits])


def main() -> None:
    backend = sys.argv[1] if len(sys.argv) > 1 else "bwrap"
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryDirectory() as folder:
        multiprocessing.Process(target=serve, args=(server,), daemon=True).start()
        sys.exit(not asyncio.run(measure(backend, server.getsockname()[1], folder)))


if __name__ == "__main__":
    main()
