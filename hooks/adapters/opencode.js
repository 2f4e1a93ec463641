// The OpenCode plugin: 1.x calls `server` and 2.x calls `setup`. Each maps its events onto `Session`.

import { execFile as runProgram } from "node:child_process";
import { randomUUID as newTurnId } from "node:crypto";
import { readlink as readLink } from "node:fs/promises";

const WAKE = { neosiand: "wake" };
const CLIENT_ROW = /^ *(\d+) +(\S+) +\S*opencode[^\s/]*(?: +-\S+)*(?: +(\S+).*)?$/gm; // pid, terminal, subcommand

// A session as the daemon hears of it. A subagent's has a `parent`, and reports under that one's id.
class Session {
  constructor(relay, directory, id, parent, agent) {
    Object.assign(this, { relay, directory, id, parent, agent });
    this.turn = undefined; // the id of the open turn
    this.answer = ""; // the latest text, which is the answer unless more follows
    this.terminals = []; // pids, where the session can outlive them
  }

  send(name, fields) {
    const event = { hook_event_name: name, session_id: this.id, prompt_id: this.turn, cwd: this.directory, ...fields };
    if (!this.parent) return this.relay.send(this.directory, event);
    const { session_id, prompt_id, ...own } = event;
    return this.parent.send(name, { agent_id: this.id, agent_type: this.agent ?? "agent", ...own });
  }

  // The context stays the same from here on, which keeps the provider's prompt cache valid.
  start(source) {
    if (!this.parent) this.context = this.send("SessionStart", { source });
  }

  open() {
    this.turn ??= newTurnId();
  }

  prompt(prompt, fields) {
    this.open();
    return this.record("UserPromptSubmit", { prompt, ...fields });
  }

  // What trails a finished turn is left out: no stop would follow it, and the session would seem busy for good.
  record(name, fields) {
    this.flush();
    return this.turn ? this.send(name, fields) : "";
  }

  say(text) {
    this.flush();
    if (this.turn) this.answer = text;
    if (this.parent) this.flush();
  }

  flush() {
    if (this.answer) this.send("AssistantResponse", { text: this.answer });
    this.answer = "";
  }

  tool(tool_name, tool_use_id, tool_input, outcome) {
    const name = "error" in outcome ? "PostToolUseFailure" : "PostToolUse";
    return this.record(name, { tool_name, tool_use_id, tool_input, ...outcome });
  }

  finish(name, error) {
    if (this.turn && !this.parent) this.send(name, { last_assistant_message: this.answer, error });
    this.turn = undefined;
    this.answer = "";
  }

  compacted(compact_summary) {
    this.flush();
    this.send("PostCompact", { compact_summary });
    this.start("compact");
  }

  attach() {
    if (this.parent || this.attached) return;
    this.attached = true;
    this.relay.attach(this.directory, this.id);
  }

  detach() {
    if (this.attached) this.relay.detach(this.id);
    this.attached = false;
  }

  // OpenCode does not tell a plugin who sent a prompt, so a server looks for its clients among the processes.
  async attachIfAttended() {
    const words = process.argv.slice(2);
    if (this.parent || words.includes("run")) return;
    if (this.attached && !words.includes("--service")) return;
    if (!words.includes("serve")) return this.attach();
    const clients = await runningClients(this.directory);
    if (clients.some(({ verb }) => verb === "run")) return;
    if (!words.includes("--service")) return this.attach();
    this.terminals = clients.filter(({ tty }) => !tty.startsWith("?")).map(({ pid }) => pid);
    if (this.terminals.length) this.attach();
  }
}

// Those that were started in the directory, or all of them if none was or the system does not say.
async function runningClients(directory) {
  const columns = ["-xww", "-o", "pid=", "-o", "tty=", "-o", "args="];
  const limits = { timeout: 1000, maxBuffer: 1 << 26 };
  const rows = await new Promise((resolve) => runProgram("ps", columns, limits, (_, output) => resolve(`${output}`)));
  const clients = [];
  for (const [, pid, tty, verb] of rows.matchAll(CLIENT_ROW)) {
    const cwd = await readLink(`/proc/${pid}/cwd`).catch(() => undefined);
    if (verb !== "serve") clients.push({ pid: Number(pid), tty, verb, cwd });
  }
  const here = clients.filter(({ cwd }) => cwd === directory);
  return here.length ? here : clients;
}

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

// A fault of ours must not fail OpenCode's turn.
function harmless(handler) {
  return async (...parameters) => {
    try {
      await handler(...parameters);
    } catch {}
  };
}

function textOf(parts) {
  return (parts ?? []).flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

// The sessions of one directory. `describe` gives OpenCode's record of one, and `wake` starts a turn in one.
function openSessions(directory, describe, wake) {
  const known = new Map();
  const relay = openRelay(
    COMMAND,
    harmless((id, text) => {
      const session = known.get(id);
      const deserted = session.terminals.length && !session.terminals.some(isRunning);
      return deserted ? end(session) : wake(session, text);
    }),
  );

  async function meet(id) {
    if (known.has(id)) return known.get(id);
    const { parentID, agent } = await describe(id);
    const parent = parentID && (await meet(parentID));
    if (!known.has(id)) {
      known.set(id, new Session(relay, directory, id, parent, agent));
      known.get(id).start("startup");
    }
    return known.get(id);
  }

  function end(session) {
    known.delete(session.id);
    session.detach();
    session.flush();
    if (!session.parent) session.send("SessionEnd", {});
  }

  function close() {
    [...known.values()].reverse().forEach(end);
    return relay.close();
  }

  return { get: (id) => known.get(id), meet, end, close };
}

// OpenCode 1.x

async function server({ client, directory }) {
  const sessions = openSessions(
    directory,
    async (id) => (await client.session.get({ path: { id } })).data,
    (session, text) => {
      // Without the user's last choice, a session in plan mode would be woken in build mode.
      const body = { ...session.choice, parts: [{ type: "text", text, synthetic: true, metadata: WAKE }] };
      return client.session.promptAsync({ path: { id: session.id }, body });
    },
  );

  function onPart(session, part) {
    if (part.type === "tool" && part.state.status === "error") {
      session.tool(part.tool, part.callID, part.state.input, { error: part.state.error, no_context: true });
    } else if (part.type === "text" && part.time?.end) {
      if (part.messageID === session.summaryId) session.summary = part.text;
      else session.say(part.text);
    }
  }

  // After an abort, `session.idle` comes before the last tool's result and the end of the reply.
  function finishIfOver(session) {
    const { error } = session;
    if (!session.idle || session.replying) return;
    if (error?.name === "MessageAbortedError") session.finish("Interrupt");
    else session.finish(error ? "StopFailure" : "Stop", error?.data?.message ?? error?.name);
  }

  function onReply(session, { id, summary, time, error }) {
    if (summary) session.summaryId = id;
    if (!time.completed && !error) session.replying = id;
    else if (session.replying === id) session.replying = undefined;
    finishIfOver(session);
  }

  function onEvent({ event: { type, properties } }) {
    const session = sessions.get(properties.sessionID ?? properties.info?.id);
    if (!session) return;
    switch (type) {
      case "message.part.updated":
        return onPart(session, properties.part);
      case "message.updated":
        return properties.info.role === "assistant" && onReply(session, properties.info);
      case "session.compacted":
        session.error = undefined;
        return session.compacted(session.summary);
      case "session.error": // not always the end: an overflow leads to a compaction
        session.error = properties.error;
        return;
      case "session.idle":
        session.idle = true;
        return finishIfOver(session);
      case "session.deleted":
        return sessions.end(session);
    }
  }

  async function onPrompt({ sessionID, variant }, { message, parts }) {
    const session = await sessions.meet(sessionID);
    session.choice = { agent: message.agent, model: message.model, variant: variant ?? message.model?.variant };
    Object.assign(session, { error: undefined, idle: false });
    const woken = parts.some((part) => part.metadata?.neosiand === WAKE.neosiand);
    const prompt = textOf(parts.filter((part) => woken || !part.synthetic)); // attached files are synthetic too
    const recorded = session.prompt(prompt);
    if (!woken) await session.attachIfAttended();
    const text = await recorded;
    // Parts are ordered by id, so this one follows the last.
    const id = `${parts.at(-1).id}n`;
    if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
  }

  async function onTool({ sessionID, tool, callID, args }, result) {
    const session = await sessions.meet(sessionID);
    const text = await session.tool(tool, callID, args, { tool_response: result.output ?? textOf(result.content) });
    if (text && result.content) result.content.push({ type: "text", text }); // an MCP tool's
    else if (text) result.output += `\n\n${text}`;
  }

  return {
    event: harmless(onEvent),
    "chat.message": harmless(onPrompt),
    "tool.execute.after": harmless(onTool),
    "experimental.chat.system.transform": harmless(async ({ sessionID }, { system }) => {
      const text = await (await sessions.meet(sessionID)).context;
      if (text) system.push(text);
    }),
    dispose: harmless(sessions.close),
  };
}

// OpenCode 2.x

async function setup(ctx) {
  if (!ctx.session) return; // 1.x calls this too
  const waking = { description: "Woken by neosiand", metadata: WAKE, delivery: "queue" };
  const sessions = openSessions(
    ctx.location.directory,
    (sessionID) => ctx.session.get({ sessionID }),
    ({ id }, text) => ctx.session.synthetic({ sessionID: id, text, ...waking }),
  );
  const wakes = new Map(); // the texts that OpenCode has queued, by their id in its inbox

  function tell(sessionID, text) {
    return text && ctx.session.synthetic({ sessionID, text, description: "From the neosiand inbox", resume: false });
  }

  function onEvent({ type, data }) {
    const session = sessions.get(data?.sessionID);
    if (!session) return; // every directory's events come by
    switch (type) {
      case "session.inbox.enqueued":
        if (data.item.payload?.metadata?.neosiand === WAKE.neosiand) wakes.set(data.inboxID, data.item.payload.text);
        return;
      case "session.inbox.delivered": {
        const prompt = wakes.get(data.inboxID);
        return wakes.delete(data.inboxID) && session.prompt(prompt, { no_context: true });
      }
      case "session.step.started": // background work that ends starts a turn with no prompt
        return session.open();
      case "session.text.ended":
        return session.say(data.text);
      case "session.compaction.ended":
        return session.compacted(data.text);
      case "session.execution.succeeded":
        return session.finish("Stop");
      case "session.execution.interrupted":
        return session.finish("Interrupt");
      case "session.execution.failed":
        return session.finish("StopFailure", data.error?.message);
      case "session.viewed":
        session.terminals = session.terminals.filter(isRunning);
        return session.attach();
      case "session.deleted":
        return sessions.end(session);
    }
  }

  async function onPrompt({ sessionID, prompt }) {
    const session = await sessions.meet(sessionID);
    const recorded = session.prompt(prompt.text);
    await session.attachIfAttended();
    await tell(sessionID, await recorded);
  }

  async function onTool({ sessionID, tool, id, input, status, result, error }) {
    const outcome = status === "error" ? { error: error.message } : { tool_response: textOf(result.content) };
    await tell(sessionID, await (await sessions.meet(sessionID)).tool(tool, id, input, outcome));
  }

  async function onRequest({ sessionID, system }) {
    const text = await (await sessions.meet(sessionID)).context;
    if (text) system.push({ type: "text", text });
  }

  await ctx.session.hook("prompt", harmless(onPrompt));
  await ctx.session.hook("context", harmless(onRequest));
  await ctx.tool.hook("execute.after", harmless(onTool));
  const subscription = new AbortController();
  harmless(async () => {
    for await (const event of ctx.event.subscribe({ signal: subscription.signal })) harmless(onEvent)(event);
  })();
  return harmless(() => {
    subscription.abort();
    return sessions.close();
  });
}

export default { id: "neosiand", server, setup };
