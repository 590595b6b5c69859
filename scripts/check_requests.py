#!/usr/bin/env python3
"""Check request bodies against the vendors' own SDK types and their rules of history.

Usage: check_requests.py DIR

Each file DIR/WIRE/*.json is one body, where WIRE is anthropic, openai, openai-chat or gemini.
"""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

Json = dict[str, Any]


class RefusedError(Exception):
    """A server would refuse this body."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise RefusedError(complaint)


def tighten(schema: object) -> object:
    """Copy a pydantic schema, so that it refuses unknown fields and checks every `Iterable`.

    Pydantic checks an `Iterable` only as it is consumed, which would let any history through.
    """
    if isinstance(schema, list | tuple):
        return type(schema)(tighten(inner) for inner in schema)
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "model":
        # A request may hold the SDK's reply objects, which take any field. JSON is never one.
        return core_schema.is_instance_schema(schema["cls"], ref=schema.get("ref"))
    copy = {key: tighten(inner) for key, inner in schema.items()}
    if copy.get("type") == "generator":
        copy["type"] = "list"
    elif copy.get("type") == "typed-dict":
        copy["extra_behavior"] = copy.get("extra_behavior") if "extras_schema" in copy else "forbid"
    return copy


@cache
def validator(params: type) -> SchemaValidator:
    schema = tighten(TypeAdapter(params).core_schema)
    return SchemaValidator(cast("core_schema.CoreSchema", schema))


def check_types(params: type, body: Json) -> None:
    validator(params).validate_python(body, strict=True)


class Entry(NamedTuple):
    """What the rules of pairing see of a message.

    `role` is user or reply; or result or item, where each result or piece of a reply stands alone.
    """

    role: str
    calls: list[str]
    results: list[str]


def check_pairing(entries: list[Entry], max_id: int, *, may_end_on_reply: bool = False) -> None:
    """Each call has one result, directly after its reply, and each result has its call."""
    require(entries, "no messages")
    waiting: list[str] = []
    used: set[str] = set()
    previous = ""
    for entry in entries:
        for call in entry.results:
            require(call in waiting, f"the result {call} answers no call")
            waiting.remove(call)
        same_reply = entry.role == previous == "item"
        require(not waiting or entry.role == "result" or same_reply, f"no result for {waiting}")
        for call in entry.calls:
            require(re.fullmatch(rf"[\w-]{{1,{max_id}}}", call, re.ASCII), f"bad call id {call!r}")
            require(call not in used, f"two calls have the id {call}")
            used.add(call)
            waiting.append(call)
        previous = entry.role
    require(not waiting, f"no result for {waiting}")
    require(may_end_on_reply or previous in {"user", "result"}, "the history ends on a reply")


def check_names(names: Iterable[str]) -> None:
    for name in names:
        require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"bad tool name {name!r}")


def check_tools(tools: list[Json], schema_field: str) -> None:
    names = [tool["name"] for tool in tools]
    check_names(names)
    require(len(set(names)) == len(names), "two tools have one name")
    for schema in (tool[schema_field] for tool in tools):
        require(schema.get("type") == "object", "a tool's schema is not an object")
        require(not {"anyOf", "oneOf", "allOf"} & set(schema), "alternatives at a schema's root")


def check_call(name: str, arguments: str) -> None:
    check_names([name])
    require(isinstance(json.loads(arguments), dict), "a call's arguments are not an object")


def anthropic_blocks(content: str | list[Json]) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    require(all(b["text"].strip() for b in blocks if b["type"] == "text"), "blank text")
    return blocks


def anthropic_entry(message: Json) -> Entry:
    blocks = anthropic_blocks(message["content"])
    require(blocks, "an empty message")
    require(all(b["signature"] for b in blocks if b["type"] == "thinking"), "unsigned thinking")
    require(not blocks[-1]["type"].endswith("thinking"), "a message ends on thinking")
    calls = [block for block in blocks if block["type"] == "tool_use"]
    results = [block for block in blocks if block["type"] == "tool_result"]
    require(blocks[: len(results)] == results, "text ahead of a result")
    check_names(call["name"] for call in calls)
    role = "user" if message["role"] == "user" else "reply"
    return Entry(role, [c["id"] for c in calls], [r["tool_use_id"] for r in results])


def check_anthropic(body: Json) -> None:
    check_types(MessageCreateParamsStreaming, body)
    check_tools(body.get("tools", []), "input_schema")
    anthropic_blocks(body.get("system", []))
    entries = [anthropic_entry(message) for message in body["messages"]]
    last = anthropic_blocks(body["messages"][-1]["content"]) if entries else []
    paused = any(block["type"] == "server_tool_use" for block in last)
    check_pairing(entries, 64, may_end_on_reply=paused)


def responses_entries(items: list[Json]) -> Iterator[Entry]:
    for item, following in zip(items, [*items[1:], {}], strict=False):
        match item.get("type", "message"):
            case "function_call":
                check_call(item["name"], item["arguments"])
                require(item.get("id", "fc").startswith("fc"), "a call with a foreign item id")
                yield Entry("item", [item["call_id"]], [])
            case "function_call_output":
                yield Entry("result", [], [item["call_id"]])
            case "reasoning":
                require(item.get("encrypted_content") or item.get("content"), "bare reasoning")
                is_output = following.get("role", "assistant") == "assistant"
                is_followed = following and is_output and "output" not in following
                require(is_followed, "reasoning without the item that followed it")
                yield Entry("item", [], [])
            case _:
                yield Entry(
                    "item" if item.get("role", "assistant") == "assistant" else "user", [], []
                )


def check_responses(body: Json) -> None:
    check_types(ResponseCreateParamsStreaming, body)
    check_tools(body.get("tools", []), "parameters")
    check_pairing(list(responses_entries(body["input"])), 64)


def chat_entry(message: Json) -> Entry:
    if message["role"] == "tool":
        return Entry("result", [], [message["tool_call_id"]])
    calls = message.get("tool_calls", [])
    require(message.get("content") or calls, "an empty message")
    for call in calls:
        check_call(call["function"]["name"], call["function"]["arguments"])
    role = "reply" if message["role"] == "assistant" else message["role"]
    return Entry(role, [call["id"] for call in calls], [])


def check_chat(body: Json) -> None:
    # These are other vendors' additions to the format, which OpenAI's types cannot judge.
    if "claude" in body.get("model", ""):
        body.pop("cache_control", None)
    for reply in (m for m in body.get("messages", []) if m.get("role") == "assistant"):
        for field in ("reasoning", "reasoning_content", "reasoning_details"):
            reply.pop(field, None)
        for call in reply.get("tool_calls", []):
            call.pop("extra_content", None)
    check_types(CompletionCreateParamsStreaming, body)
    check_tools([tool["function"] for tool in body.get("tools", [])], "parameters")
    check_pairing([chat_entry(message) for message in body["messages"]], 40)


class GeminiRequest(BaseModel):
    """The SDK has a type for each field of the body, but none for the whole."""

    model_config = ConfigDict(extra="forbid")

    contents: list[gemini.Content]
    tools: list[gemini.Tool] = []
    system: gemini.Content | None = Field(default=None, alias="systemInstruction")
    config: gemini.GenerationConfig | None = Field(default=None, alias="generationConfig")


def gemini_entries(contents: list[Json]) -> Iterator[Entry]:
    previous = "model"
    for content in contents:
        role, parts = content["role"], content["parts"]
        require(role in {"user", "model"} and parts, "an empty turn, or one with a bad role")
        calls = [part for part in parts if "functionCall" in part]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        check_names(call["functionCall"]["name"] for call in calls)
        require(not calls or previous == "user", "a call that follows no user's turn")
        require(not calls or calls[0].get("thoughtSignature"), "a first call with no signature")
        ids = [call["functionCall"]["id"] for call in calls]
        yield Entry("user" if role == "user" else "reply", ids, [r["id"] for r in results])
        previous = role


def check_gemini(body: Json) -> None:
    # The SDK only warns of an unknown member of an enum, and then invents it.
    with warnings.catch_warnings(action="error"):
        GeminiRequest.model_validate_json(json.dumps(body))
    tools = [one for tool in body.get("tools", []) for one in tool["functionDeclarations"]]
    check_tools(tools, "parametersJsonSchema")
    check_pairing(list(gemini_entries(body["contents"])), 64)


CHECKS: dict[str, Callable[[Json], None]] = {
    "anthropic": check_anthropic,
    "openai": check_responses,
    "openai-chat": check_chat,
    "gemini": check_gemini,
}


def fault(check: Callable[[Json], None], path: Path) -> str | None:
    try:
        check(json.loads(path.read_bytes()))
    except ValidationError as error:
        # A union reports each of its members; the deepest complaints are nearest the cause.
        deepest = sorted(error.errors(), key=lambda one: -len(one["loc"]))[:3]
        return "; ".join(
            f"{'.'.join(map(str, one['loc']))[-120:]}: {one['msg']}" for one in deepest
        )
    except (RefusedError, AttributeError, KeyError, TypeError, ValueError, UserWarning) as error:
        return repr(error)
    return None


def main(folder: Path) -> int:
    passed = True
    for wire, check in CHECKS.items():
        paths = sorted((folder / wire).glob("*.json"))
        faults = [f"{path}: {why}" for path in paths if (why := fault(check, path))]
        print(*faults, f"{wire}: {len(paths)} requests, {len(faults)} refused", sep="\n")
        passed = passed and bool(paths) and not faults
    return 0 if passed else 1


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder]:
            sys.exit(main(Path(folder)))
        case _:
            sys.exit(__doc__)
