#!/usr/bin/env python3
"""Remake docs/terminal.png: the real binary in a real xterm, with a scripted model.

    cargo build && xvfb-run -s "-screen 0 2000x1600x24" scripts/screenshot.py

It needs Debian's xvfb, xauth, xterm, tmux, imagemagick and fonts-jetbrains-mono.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BELAY = ROOT / "target/debug/belay"

FILES = {
    "retry.py": "def backoff(attempt):\n    delay = 2 ** attempt\n    return delay\n",
    "test_retry.py": "from retry import backoff\n\n"
    "assert backoff(3) == 8 and backoff(20) == 60\nprint('2 checks passed')\n",
    "soak.py": "import time\nfrom retry import backoff\n\nfor n in range(4, 8):\n"
    "    print(f'attempt {n}: waiting {backoff(n)} s', flush=True)\ntime.sleep(60)\n",
}
EDIT = {
    "path": "retry.py",
    "old": "    delay = 2 ** attempt\n    return delay",
    "new": "    delay = 2 ** attempt\n    return min(delay, 60)",
}
REPLIES: list[tuple[str, str, dict[str, str]]] = [
    ("", "read", {"path": "retry.py"}),
    ("`backoff` doubles **without a bound**. I will cap it at a minute.", "edit", EDIT),
    ("", "bash", {"command": "python3 test_retry.py"}),
    ("", "bash", {"command": "python3 soak.py"}),
]
THEME = {
    "background": "#16181d",
    "foreground": "#d8dee9",
    "color1": "#f07178",
    "color2": "#98c379",
    "color3": "#e5c07b",
    "color5": "#c678dd",
    "color6": "#56b6c2",
    "faceName": "JetBrains Mono",
    "faceSize": "16",
    "internalBorder": "24",
    "borderWidth": "0",
    "alwaysHighlight": "true",
    "colorBDMode": "false",
    "boldColors": "false",
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        size = len(self.rfile.read(int(self.headers["content-length"])))
        text, name, arguments = REPLIES.pop(0)
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{len(REPLIES)}", "function": function}
        choice = {"delta": {"content": text, "tool_calls": [call]}, "finish_reason": "tool_calls"}
        chunk = {
            "choices": [choice],
            "usage": {"prompt_tokens": size // 4, "completion_tokens": 40},
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


def shoot(home: Path, port: int) -> None:
    folder = home / "uploader"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    env = {name: os.environ[name] for name in ("PATH", "DISPLAY", "XAUTHORITY")} | {
        "LANG": "C.UTF-8",
        "HOME": str(home / "user"),
        "BELAY_HOME": str(home / "belay"),
        "BELAY_MODEL": "openai-chat/scripted",
        "BELAY_BASE_URL": f"http://127.0.0.1:{port}/v1",
    }
    tmux = ["tmux", "-S", str(home / "tmux")]

    def run(*command: str | Path) -> str:
        return subprocess.check_output(command, env=env, cwd=folder, text=True)

    def wait_for(text: str) -> None:
        deadline = time.monotonic() + 30
        while text not in (screen := run(*tmux, "capture-pane", "-p")):
            if time.monotonic() > deadline:
                raise SystemExit(f"{text!r} never appeared:\n{screen}")
            time.sleep(0.1)

    run(BELAY, "start", "uploader")
    run(
        *tmux, "new", "-d", "-x88", "-y31", BELAY, "attach", "uploader", ";", "set", "status", "off"
    )
    resources = [part for key, value in THEME.items() for part in ("-xrm", f"*{key}: {value}")]
    xterm = subprocess.Popen(
        ["xterm", *resources, "-geometry", "88x31+0+0", "-e", *tmux, "a"], env=env
    )
    try:
        wait_for("idle")
        run(
            *tmux,
            "send",
            "Uploads retry for hours after an outage. Find out why, and fix it.",
            "Enter",
        )
        wait_for("attempt 7")
        run(*tmux, "send", "Add some jitter too", "Enter", "Then update the changelog")
        wait_for("soak.py · 4s")
        picture = ROOT / "docs/terminal.png"
        run("import", "-window", "root", picture)
        run("mogrify", "-trim", "+repage", "-strip", "-colors", "255", picture)
    finally:
        run(BELAY, "stop", "uploader")
        run(*tmux, "kill-server")
        xterm.wait()


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        shoot(Path(home), server.server_port)


if __name__ == "__main__":
    main()
