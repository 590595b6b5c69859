#!/usr/bin/env python3
"""Puts real belay processes through faults, and audits their journals. It needs Linux.

Usage: faults.py BELAY [kills[=1000]] [hosts[=20]] [disk] [descriptors] [soak[=MINUTES]]

`disk` mounts a small tmpfs, so run it under `unshare -Urm`.
"""

import json
import os
import random
import resource
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from mock_model import Model

Event = dict[str, object]
PATIENCE = 60


class Quiet(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        """A host that is killed hangs up."""


class Rig:
    def __init__(self, belay: str, root: Path, port: int) -> None:
        self.belay, self.home, self.work = belay, root / "home", root / "work"
        self.home.mkdir()
        self.work.mkdir()
        (self.work / "effects").touch()
        self.env = os.environ | {
            "BELAY_HOME": str(self.home),
            "BELAY_MODEL": "openai-chat/mock",
            "BELAY_BASE_URL": f"http://127.0.0.1:{port}/v1",
        }

    def start(self, *args: str, descriptors: int | None = None) -> subprocess.Popen[str]:
        limit = ["prlimit", f"--nofile={descriptors}"] if descriptors else []
        pipe = subprocess.PIPE
        command = [*limit, self.belay, *args]
        return subprocess.Popen(
            command, cwd=self.work, env=self.env, text=True, stdout=pipe, stderr=pipe
        )

    def run(self, *args: str, descriptors: int | None = None) -> tuple[int, str]:
        process = self.start(*args, descriptors=descriptors)
        output = "".join(process.communicate(timeout=PATIENCE))
        assert "panicked" not in output, output
        return process.returncode, output

    def ok(self, *args: str) -> str:
        status, output = self.run(*args)
        assert status == 0, f"{args}: {status}: {output}"
        return output

    def address(self, pod: str) -> tuple[int, str]:
        address = json.loads((self.home / "pods" / pod / "host.json").read_text())
        return address["pid"], address["socket"]

    def audit(self, pod: str, shown: list[Event], accepted: list[str]) -> Counter[object]:
        """Checks the journal against what was shown, accepted and done. Counts the outcomes."""
        log = events_in(self.ok("log", pod, "--json"))
        by_seq = {event["seq"]: event for event in log}
        for event in shown:
            if "seq" in event and event["type"] not in ("text", "reasoning"):
                assert by_seq.get(event["seq"]) == event, f"lost: {event}"
        kinds = Counter(event["type"] for event in log)
        assert kinds["turn_start"] == kinds["turn_end"], kinds
        heard = Counter(e["text"] for e in log if e["type"] in ("user", "notification"))
        queued = [str(event["text"]) for event in shown if event["type"] == "queued"]
        for text in accepted + [text for text in queued if text.startswith("bash ")]:
            assert heard[text] == 1, f"heard {heard[text]} times: {text}"
        calls = {e["id"]: str(e["arguments"]) for e in log if e["type"] == "tool_call"}
        results = [event for event in log if event["type"] == "tool_result"]
        assert Counter(result["id"] for result in results) == Counter(calls.keys())
        effects = Counter((self.work / "effects").read_text().split())
        for result in results:
            times = effects[calls[result["id"]].split()[2]]
            true = {"ok": [1], "not_started": [0]}.get(str(result["outcome"]), [0, 1])
            assert times in true, f"ran {times} times: {result}"
        return Counter(result["outcome"] for result in results)

    def survivors(self) -> list[str]:
        """The processes that still work in the rig's folder, once the grace has passed."""
        time.sleep(2)
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink() == self.work:
                    found.append((process / "cmdline").read_text())
        return found


def events_in(output: str) -> list[Event]:
    return [json.loads(line) for line in output.splitlines(keepends=True) if line.endswith("}\n")]


def task(tag: str, then: str = "true", **more: object) -> str:
    return "bash " + json.dumps({"command": f"echo {tag} >>effects; {then}", **more})


def kills(rig: Rig, count: int) -> str:
    def one_pod(number: int) -> Counter[object]:
        pod, chance = f"p{number}", random.Random(number)
        run = ("run", "--pod", pod, "--json", "--approve", ["auto", "all"][number % 2])
        began = time.monotonic()
        shown, accepted = events_in(rig.ok(*run, task(f"{pod}-first"))), []
        usual, killed, tries = time.monotonic() - began, 0, 0
        while killed < count // 4:
            tries += 1
            tag = f"{pod}-{tries}"
            host = rig.start(*run, task(tag, "setsid sleep 600 & sleep 0.02"))
            sender = rig.start("notify", pod, tag) if chance.random() < 0.3 else None
            time.sleep(chance.uniform(0, usual + 0.05))
            host.kill()
            output, errors = host.communicate(timeout=PATIENCE)
            shown += events_in(output)
            assert host.returncode in (0, -9), errors
            killed += host.returncode == -9
            if sender:
                errors = sender.communicate(timeout=PATIENCE)[1]
                assert sender.returncode == 0, errors
                accepted.append(tag)
        rig.ok(*run, "last")
        return rig.audit(pod, shown, accepted) + Counter(notifications=len(accepted))

    with ThreadPoolExecutor(4) as pool:
        total = sum(pool.map(one_pod, range(4)), Counter[object]())
    assert not rig.survivors()
    return f"{count} kills, no loss, no survivor: {dict(total)}"


def hosts(rig: Rig, count: int) -> str:
    def one_pod(number: int) -> Counter[object]:
        pod = f"p{number}"
        runs = [rig.ok("run", "--pod", pod, "--json", task(f"{pod}-{n}")) for n in range(20)]
        return rig.audit(pod, events_in("".join(runs)), [])

    with ThreadPoolExecutor(count) as pool:
        total = sum(pool.map(one_pod, range(count)), Counter[object]())
    assert total == {"ok": count * 20}, total
    return f"{count} hosts on one new database: {dict(total)}"


def disk(rig: Rig, rounds: int) -> str:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", rig.home], check=True)
    try:
        rig.ok("start", "p")
        accepted, filler = [], rig.home / "filler"
        for number in range(rounds):
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                while file.write(bytes(4096)):
                    pass
            # So that it fills at any point of a turn.
            os.truncate(filler, filler.stat().st_size - random.Random(number).randrange(400_000))
            for attempt in range(1000):
                text = task(f"t{number}-{attempt}")
                status, output = rig.run("send", "p", text)
                if status != 0:
                    assert status == 1 and "full" in output, output
                    break
                accepted.append(text)
            rig.run("wait", "p")
            filler.unlink()
            rig.run("resume", "p")
            rig.ok("send", "p", "--wait", "Is there room?")
        rig.ok("stop", "p")
        return f"full {rounds} times, no loss: {dict(rig.audit('p', [], accepted))}"
    finally:
        rig.run("stop", "p")
        subprocess.run(["umount", "--lazy", rig.home], check=True)


def descriptors(rig: Rig, most: int) -> str:
    shown = events_in(rig.ok("run", "--pod", "p", "--json", task("first")))
    statuses = Counter[int]()
    for limit in range(4, most):
        run = ("run", "--pod", "p", "--json", "--max-retries", "0", task(f"t{limit}"))
        status, output = rig.run(*run, descriptors=limit)
        assert status in (0, 1, 2), f"{limit}: {status}: {output}"
        shown += events_in(output)
        statuses[status] += 1
    rig.ok("run", "--pod", "p", "last")
    outcomes = rig.audit("p", shown, [])

    rig.ok("start", "q")
    try:
        pid, path = rig.address("q")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (most, most))
        clients = [socket.socket(socket.AF_UNIX) for _ in range(2 * most)]
        for client in clients:
            client.connect(path)
        sender = rig.start("send", "q", "--wait", task("crowded"))
        for client in clients:
            client.close()
        assert sender.communicate(timeout=PATIENCE)[0] == "Done.\n"
    finally:
        rig.ok("stop", "q")
    assert not rig.survivors()
    return f"limits 4 to {most}: exit statuses {dict(statuses)}, outcomes {dict(outcomes)}"


def soak(rig: Rig, minutes: int) -> str:
    rig.ok("start", "p")
    pid, path = rig.address("p")
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect(path)
    lines = client.makefile("rw")

    def ask(method: str, **params: object) -> None:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=lines, flush=True)
        reply = json.loads(lines.readline())
        assert "error" not in reply, reply

    def sample() -> tuple[int, int, int, int]:
        own = Path(f"/proc/{pid}")
        status = dict(line.split(":") for line in (own / "status").read_text().splitlines())
        children = " ".join(file.read_text() for file in own.glob("task/*/children")).split()
        states = [Path(f"/proc/{child}/stat").read_text().split(") ")[1][0] for child in children]
        memory, files = int(status["RssAnon"].split()[0]), len(list((own / "fd").iterdir()))
        return memory, files, int(status["Threads"]), states.count("Z")

    samples, cycles = [], 0
    try:
        for _ in range(minutes):
            minute = time.monotonic() + 58
            while time.monotonic() < minute:
                cycles += 1
                ask("run", text=task("a", "seq 20000"), wait=True)
                ask("run", text=task("b", background=True), wait=True)
                ask("run", text=task("c", "setsid sleep 600 & sleep 600"))
                time.sleep(0.2)
                ask("cancel")
                # More children than may be live, so each cycle stops one and starts one.
                tool, field = ("spawn_pod", "task") if cycles <= 40 else ("send_to_pod", "text")
                child = {"name": f"c{cycles % 40}", field: f"Answer {cycles}."}
                ask("run", text=f"{tool} {json.dumps(child)}", wait=True)
                ask("wait")
                ask("compact")
                ask("wait")
                time.sleep(0.5)
            time.sleep(2)
            samples.append(sample())
            print("KB, descriptors, threads, zombies:", samples[-1], file=sys.stderr)
    finally:
        rig.ok("stop", "p")
    early, last = samples[len(samples) // 4], samples[-1]
    assert last[0] < early[0] * 1.15 and last[1] <= early[1] + 8 and last[2] <= early[2] + 4, (
        samples
    )
    assert last[3] == 0 and not rig.survivors()
    return f"{cycles} cycles: KB, descriptors, threads, zombies went from {early} to {last}"


FAULTS: dict[str, tuple[Callable[[Rig, int], str], int]] = {
    "kills": (kills, 1000),
    "hosts": (hosts, 20),
    "disk": (disk, 10),
    "descriptors": (descriptors, 48),
    "soak": (soak, 20),
}


def main() -> None:
    server = Quiet(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for wanted in sys.argv[2:]:
        name, _, size = wanted.partition("=")
        fault, usual = FAULTS[name]
        with TemporaryDirectory() as root:
            rig = Rig(os.path.abspath(sys.argv[1]), Path(root).resolve(), server.server_port)
            print(f"{name}: {fault(rig, int(size or usual))}", flush=True)


if __name__ == "__main__":
    main()
