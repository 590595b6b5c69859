// Drives `belay acp` with the protocol's official SDK, and validates every message in both
// directions against its schema.
//
// Usage: mock_model.py node check_acp.mjs BELAY

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough, Readable, Writable } from "node:stream";

import * as acp from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";

const schema = createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const home = process.env.BELAY_HOME;
const cwd = process.cwd();
const place = { cwd, mcpServers: [] };
const kinds = new Set();
let validated = 0;

function conforms(name, value) {
  const validate = ajv.getSchema(`acp#/$defs/${name}`);
  assert(validate(value), `${name}: ${ajv.errorsText(validate.errors)}\n${JSON.stringify(value)}`);
  validated += 1;
}

// The schema's message types admit any extension, so each is checked against its method's own.
function typeOf(method, isResponse) {
  const fits = ([name, type]) =>
    type["x-method"] === method && name.endsWith("Response") === isResponse;
  return Object.entries(schema.$defs).find(fits)[0];
}

function validate(stream, asked, answered) {
  createInterface({ input: stream }).on("line", (line) => {
    const { jsonrpc, id, method, params, result, error } = JSON.parse(line);
    assert.equal(jsonrpc, "2.0");
    if (method) {
      asked.set(id, method);
      kinds.add(params.update?.sessionUpdate ?? method);
      conforms(typeOf(method, false), params);
    } else {
      conforms(error ? "Error" : typeOf(answered.get(id), true), error ?? result);
    }
  });
}

/** Runs `work` against a new agent, then closes its input and waits for it to exit. */
async function withAgent(work) {
  const agent = spawn(process.argv[2], ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
  const [toAgent, fromAgent] = [new PassThrough(), new PassThrough()];
  const [ours, theirs] = [new Map(), new Map()];
  toAgent.pipe(agent.stdin);
  agent.stdout.pipe(fromAgent);
  validate(toAgent, ours, theirs);
  validate(agent.stdout, theirs, ours);
  const editor = { updates: [], questions: [], onUpdate: () => {} };
  const client = acp
    .client({ name: "check" })
    .onNotification("session/update", ({ params }) => {
      editor.updates.push(params.update);
      editor.onUpdate(params.update);
    })
    .onRequest("session/request_permission", ({ params }) => {
      editor.questions.push(params);
      const { optionId } = params.options.find(({ kind }) => kind === "allow_once");
      return { outcome: { outcome: "selected", optionId } };
    });
  const stream = acp.ndJsonStream(Writable.toWeb(toAgent), Readable.toWeb(fromAgent));
  const done = await client.connectWith(stream, async (ctx) => {
    const clientCapabilities = { session: { notices: {} } };
    await ctx.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
    return work(ctx, editor);
  });
  agent.stdin.end();
  assert.deepEqual(await once(agent, "exit"), [0, null]);
  return done;
}

const say = async (ctx, sessionId, text) =>
  (await ctx.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason;
const texts = ({ updates }, kind) =>
  updates.filter((update) => update.sessionUpdate === kind).map(({ content }) => content.text);
const prompts = [
  'write {"path": "hello.txt", "content": "hi"}',
  'bash {"command": "echo up; sleep 600"}',
  "And now?",
];

writeFileSync(join(home, "config.toml"), '[models."openai-chat/mock"]\ncontext-window = 100000\n');

const sessionId = await withAgent(async (ctx, editor) => {
  const { sessionId } = await ctx.request("session/new", place);
  await ctx.request("session/set_mode", { sessionId, modeId: "ask" });
  assert.equal(await say(ctx, sessionId, prompts[0]), "end_turn");
  assert(editor.questions[0].toolCall.content.some(({ newText }) => newText === "hi"));
  assert.equal(readFileSync(join(cwd, "hello.txt"), "utf8"), "hi");

  await ctx.request("session/set_mode", { sessionId, modeId: "all" });
  editor.onUpdate = ({ content, status }) => {
    if (!status && content?.[0]?.content.text.includes("up")) ctx.notify("session/cancel", { sessionId });
  };
  assert.equal(await say(ctx, sessionId, prompts[1]), "cancelled");
  assert.equal(await say(ctx, sessionId, prompts[2]), "end_turn");
  assert.deepEqual(texts(editor, "agent_message_chunk"), ["Done.", "Done."]);
  return sessionId;
});

// A project that is not trusted gives a notice.
writeFileSync(join(cwd, ".mcp.json"), '{"mcpServers": {"unused": {"command": "true"}}}');

await withAgent(async (ctx, editor) => {
  const { sessions } = await ctx.request("session/list", { cwd });
  assert.deepEqual(sessions.map(({ title }) => title), [prompts[0]]);
  await ctx.request("session/load", { sessionId, ...place });
  await assert.rejects(say(ctx, sessionId, "fail"), { code: -32603 });
  assert.deepEqual(texts(editor, "user_message_chunk"), prompts);
  assert.deepEqual(texts(editor, "agent_message_chunk"), ["Done.", "Done."]);
  await ctx.request("session/close", { sessionId });
  await ctx.request("session/resume", { sessionId, ...place });
  assert.equal(await say(ctx, sessionId, "Once more"), "end_turn");
  await ctx.request("session/delete", { sessionId });
  assert.deepEqual((await ctx.request("session/list", {})).sessions, []);
});

for (const kind of ["agent_thought_chunk", "usage_update", "notice", "available_commands_update"]) {
  assert(kinds.has(kind), `no ${kind} was sent`);
}
console.log(`ok: ${validated} messages of ${kinds.size} kinds fit the schema`);
