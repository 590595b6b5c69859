#!/usr/bin/env python3
"""Decode belay's traces with OpenTelemetry's own protobuf package, and check what they say.

Usage: mock_model.py check_otlp.py BELAY
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

BELAY = sys.argv[1]
exports: list[tuple[dict[str, str], ExportTraceServiceRequest]] = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        exports.append((dict(self.headers), ExportTraceServiceRequest.FromString(body)))
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


collector = ThreadingHTTPServer(("127.0.0.1", 0), Collector)


@contextmanager
def running(pod: str, prompt: str, **variables: str) -> Iterator[subprocess.Popen[str]]:
    exports.clear()
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
    command = [BELAY, "run", "--json", "--approve", "all", "--pod", pod, prompt]
    with subprocess.Popen(command, env=env | variables, stdout=subprocess.PIPE, text=True) as belay:
        yield belay
        belay.communicate()


def run(pod: str, prompt: str, **variables: str) -> list[Span]:
    with running(pod, prompt, **variables):
        pass
    return spans()


def spans() -> list[Span]:
    scopes = [s for _, export in exports for r in export.resource_spans for s in r.scope_spans]
    found = [span for scope in scopes for span in scope.spans]
    return sorted(found, key=lambda span: span.start_time_unix_nano)


def attributes(of: Span | Resource) -> dict[str, Any]:
    def plain(value: dict[str, Any]) -> Any:
        [(kind, inner)] = value.items()
        if kind == "arrayValue":
            return [plain(item) for item in inner["values"]]
        return int(inner) if kind == "intValue" else inner

    return {pair.key: plain(MessageToDict(pair.value)) for pair in of.attributes}


def has(of: Span | Resource, expected: dict[str, object]) -> None:
    assert {key: attributes(of).get(key) for key in expected} == expected, attributes(of)


def a_turn_holds_its_requests_and_calls_and_no_text() -> None:
    turn, first, call, last = run("a", 'bash {"command": "echo private"}')
    names = [span.name for span in (turn, first, call, last)]
    assert names == ["invoke_agent a", "chat mock", "execute_tool bash", "chat mock"], names
    for span in (first, call, last):
        assert (span.trace_id, span.parent_span_id) == (turn.trace_id, turn.span_id)
        assert span.end_time_unix_nano <= turn.end_time_unix_nano
    has(turn, {"gen_ai.agent.name": "a", "belay.outcome": "finished", "belay.interrupted": False})
    has(last, {"gen_ai.provider.name": "openai", "gen_ai.request.model": "mock"})
    has(last, {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10})
    has(call, {"gen_ai.tool.name": "bash", "gen_ai.tool.call.id": "call-2", "belay.outcome": "ok"})
    assert last.kind == Span.SPAN_KIND_CLIENT
    has(exports[0][1].resource_spans[0].resource, {"service.name": "belay"})
    assert "private" not in str(exports) and "Done." not in str(exports)


def the_standard_variables_count() -> None:
    trace, parent = "ab" * 16, "cd" * 8
    prompt = 'bash {"command": "echo ${OTEL_EXPORTER_OTLP_HEADERS:-hidden}"}'
    variables = {
        "OTEL_SERVICE_NAME": "Nightly",
        "OTEL_RESOURCE_ATTRIBUTES": "team=tools",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20token",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "TRACEPARENT": f"00-{trace}-{parent}-01",
    }
    with running("b", prompt, **variables) as belay:
        assert belay.stdout and not any("Bearer" in line for line in belay.stdout)
    (turn, _, call, _), (headers, export) = spans(), exports[0]
    assert (headers["authorization"], headers["content-encoding"]) == ("Bearer token", "gzip")
    has(export.resource_spans[0].resource, {"service.name": "Nightly", "team": "tools"})
    assert (turn.trace_id.hex(), turn.parent_span_id.hex()) == (trace, parent)
    assert json.loads(attributes(turn)["gen_ai.input.messages"])[0]["parts"][0]["content"] == prompt
    assert "Done." in attributes(turn)["gen_ai.output.messages"]
    assert "echo" in json.loads(attributes(call)["gen_ai.tool.call.arguments"])["command"]
    assert not run("b", "hi", OTEL_SDK_DISABLED="true")
    assert not run("b", "hi", OTEL_TRACES_EXPORTER="none")
    assert not run("b", "hi", OTEL_TRACES_SAMPLER="always_off")


def interrupts_and_failures_are_marked() -> None:
    blocks = 'bash {"command": "echo up; sleep 600"}'
    for prompt, event in [("stall", '"reasoning"'), (blocks, '"tool_output"')]:
        with running("c", prompt) as belay:
            assert belay.stdout and any(event in line for line in belay.stdout)
            belay.send_signal(signal.SIGINT)
        turn, *_, last = spans()
        assert attributes(turn)["belay.interrupted"] and attributes(last)["belay.interrupted"]
    turn, request = run("d", "fail")
    assert turn.status.code == request.status.code == Status.STATUS_CODE_ERROR
    has(request, {"error.type": "Auth"})


def a_job_does_not_stretch_its_turn() -> None:
    found = run("e", 'bash {"command": "sleep 0.2", "background": true}')
    first, second = [span for span in found if span.name == "invoke_agent e"]
    assert first.end_time_unix_nano <= second.start_time_unix_nano


def a_child_is_inside_its_parents_turn() -> None:
    found = run("f", 'spawn_pod {"name": "kid", "task": "Look"}')
    [child] = [span for span in found if span.name == "invoke_agent f/kid"]
    assert (child.trace_id, child.parent_span_id) == (found[0].trace_id, found[0].span_id)


def main() -> None:
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    for check in [
        a_turn_holds_its_requests_and_calls_and_no_text,
        the_standard_variables_count,
        interrupts_and_failures_are_marked,
        a_job_does_not_stretch_its_turn,
        a_child_is_inside_its_parents_turn,
    ]:
        check()
        print("ok:", check.__name__.replace("_", " "))


if __name__ == "__main__":
    main()
