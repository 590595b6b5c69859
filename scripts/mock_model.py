#!/usr/bin/env python3
"""A Chat Completions server on loopback, for the checks that drive the binary.

Usage: mock_model.py COMMAND...

Runs COMMAND in an empty folder, with a new BELAY_HOME and the server as belay's model.

The last line of a prompt is its script. `TOOL {ARGUMENTS}` makes that call, `stall` begins a reply
and never ends it, `fail` gets status 401, and anything else gets "Done." A request over 100 KB is
refused, as too long for the context window.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory

WINDOW_BYTES = 100_000


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if len(body) > WINDOW_BYTES:
            self.send_response(400)
            self.end_headers()
            error = {"code": "context_length_exceeded", "message": "The request is too long."}
            self.wfile.write(json.dumps({"error": error}).encode())
            return
        messages = json.loads(body)["messages"]
        content = messages[-1]["content"] if messages[-1]["role"] == "user" else ""
        text = content if isinstance(content, str) else content[-1].get("text", "")
        word, _, arguments = text.rpartition("\n")[2].partition(" ")
        if word == "fail":
            self.send_error(401)
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.chunk({"reasoning_content": "Thinking."})
        if word == "stall":
            self.rfile.read()
            return
        if arguments.startswith("{"):
            function = {"name": word, "arguments": arguments}
            call = {"index": 0, "id": f"call-{len(messages)}", "function": function}
            self.chunk({"tool_calls": [call]}, "tool_calls")
        else:
            self.chunk({"content": "Done."}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def chunk(self, delta: object, finish: str | None = None) -> None:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        usage = {"prompt_tokens": 100, "completion_tokens": 10} if finish else None
        self.wfile.write(f"data: {json.dumps({'choices': choices, 'usage': usage})}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with TemporaryDirectory() as home, TemporaryDirectory() as folder:
        settings = {
            "BELAY_HOME": home,
            "BELAY_MODEL": "openai-chat/mock",
            "BELAY_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
        }
        return subprocess.call(sys.argv[1:], cwd=folder, env=os.environ | settings, timeout=120)


if __name__ == "__main__":
    sys.exit(main())
