// Reports the prompt cache to neosiand, and sends a refresh when the daemon orders one. It never decides to send.
// Each call to the daemon is a short `neosianctl cache link` process; without a daemon every call fails quietly.

import { LINK } from "./link.js";

const LONGEST_WAIT_MS = 600_000;
const RETRY_MS = 20_000;
const MARGIN_MS = 30_000;
// What may change the start of the next request, and so leave the cache useless.
const COMMANDS = ["rewind", "resume", "mcp", "plugin", "plugins", "reload-plugins", "fast", "effort", "model", "login"];
const SETTINGS = ["model", "effortLevel", "fastMode", "promptCacheTtl", "subagentPromptCacheTtl"];

let interactive = false;
let lastRequest = null; // of the running turn
let kept = null; // the cache that was last reported, until anything changes
let reports = Promise.resolve(); // one at a time, so that they arrive in order

async function ask($, operation, request, timeoutMs = 5000) {
  try {
    const done = await $.process.run([...LINK, operation], { stdin: JSON.stringify(request), timeoutMs, cwd: "/" });
    return JSON.parse(done.stdout);
  } catch {
    return { error: "neosianctl did not answer", hint: "run `neosianctl cache on` again" };
  }
}

function report($, session, news) {
  reports = reports.then(() => ask($, "report", { session, ...news }));
  return reports;
}

function changed($, why) {
  const was = kept;
  kept = null;
  return was && report($, was.session, { changed: why });
}

async function isWorthKeeping($, cache) {
  const { promptCache } = await $.session.usage();
  const left = promptCache?.isWarm && promptCache.ttl === "1h" ? promptCache.expiresAt - (await $.clock.now()) : 0;
  const same = (await $.session.id()) === cache.session && (await $.session.model()) === cache.model;
  return same && left > MARGIN_MS && kept === cache;
}

async function refresh($, cache, order) {
  if (!(await isWorthKeeping($, cache))) return { skipped: true };
  const reply = await $.model.fork({ prompt: order.prompt }).catch(() => ({}));
  if (reply.reason === "aborted") return { skipped: true };
  return reply.isAnswered ? { expected_answer: reply.text.trim() === order.answer, usage: reply.usage } : {};
}

async function follow($, cache) {
  if (kept !== cache) return;
  const order = await ask($, "wait", { session: cache.session }, LONGEST_WAIT_MS);
  if (order.do === "refresh") {
    const state = await report($, cache.session, { receipt: await refresh($, cache, order) });
    if (state.why_not && kept === cache) $.ui.toast(`The cache is no longer kept warm: ${state.why_not}`);
  }
  if (order.do && order.do !== "rest") later($, cache, 0);
  else if (order.error && (await isWorthKeeping($, cache))) later($, cache, RETRY_MS);
}

function later($, cache, ms) {
  $.clock.after(ms, () => follow($, cache).catch(() => {}));
}

async function observe($, cache, request) {
  const { promptCache, rateLimits } = await $.session.usage();
  cache.session = await $.session.id();
  cache.model = await $.session.model();
  if (kept !== cache) return;
  const observation = {
    ...request,
    warm: promptCache?.isWarm === true,
    ttl: promptCache?.ttl,
    expires_ms: promptCache?.expiresAt && Math.floor(promptCache.expiresAt),
    subscription: rateLimits.some((limit) => limit.kind === "five_hour" || limit.kind === "seven_day"),
  };
  const state = await report($, cache.session, { observation });
  if (state.kept_warm) later($, cache, 0);
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    interactive = e.isInteractive;
    await $.command.register({
      name: "neosian-cache",
      description: "Show or control keeping this session's prompt cache warm",
      argumentHint: "[status|on|off|30m|2h]",
    });
    return next(e);
  });

  on("turn.start", ($, e, next) => {
    if (!e.agentId) {
      lastRequest = null;
      changed($, "a turn has started since");
    }
    return next(e);
  });

  on("turn.step", async function* ($, e, next) {
    const started = await $.clock.now();
    const result = yield* next(e);
    if (!e.agentId) lastRequest = { started_ms: Math.floor(started), usage: result?.usage };
    return result;
  });

  on("turn.complete", async ($, e, next) => {
    const result = await next(e);
    if (interactive && !e.agentId && e.reason === "answer" && lastRequest) {
      const [cache, request] = [{ session: await $.session.id() }, lastRequest];
      kept = cache;
      $.clock.after(0, () => observe($, cache, request).catch(() => {}));
    }
    return result;
  });

  on("session.compact", ($, e, next) => {
    if (!e.agentId && e.trigger !== "precompute") changed($, "the context was compacted");
    return next(e);
  });

  on("session.end", async ($, e, next) => {
    await changed($, "the session has ended");
    return next(e);
  });

  on("config.set", ($, e, next) => {
    if (SETTINGS.includes(e.key)) changed($, `the setting ${e.key} changed`);
    return next(e);
  });

  on("command.run", async ($, e, next) => {
    if (COMMANDS.includes(e.command)) changed($, `/${e.command} was run`);
    if (e.command !== "neosian-cache") return next(e);
    await reports;
    const state = await ask($, "command", { session: await $.session.id(), words: e.args });
    if (state.kept_warm && kept) later($, (kept = { ...kept }), 0);
    return { text: state.text ?? `${state.error}; ${state.hint}` };
  });
}
