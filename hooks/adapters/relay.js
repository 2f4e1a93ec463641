// An adapter's way to the daemon: a child process, hooks/adapter_relay.py, spoken to in JSON lines.
// It runs inside the client, in Node or Bun, so nothing here may throw or keep the process alive.
import { spawn as spawnRelay } from "node:child_process";

// `send` takes a hook-shaped event and resolves to the text for the model, or "". `onWake(session, text)` is called
// for attached sessions. `close` resolves once the events sent so far are safe.
function openRelay(command, onWake) {
  const PATIENCE_MS = 2000;
  const SHORTEST_PAUSE_MS = 100;
  const LONGEST_PAUSE_MS = 60_000;
  const attached = new Map(); // session: directory
  const waiting = new Map(); // event id: resolve
  let relay = null;
  let lastId = 0;
  let pause = SHORTEST_PAUSE_MS;
  let retry;

  // The timer also keeps the client from exiting while it awaits us.
  function withinPatience(begin) {
    let timer;
    return new Promise((resolve) => {
      timer = setTimeout(resolve, PATIENCE_MS, "");
      begin(resolve);
    })
      .catch(() => "")
      .finally(() => clearTimeout(timer));
  }

  async function hear(line) {
    const message = JSON.parse(line);
    pause = SHORTEST_PAUSE_MS;
    if ("context" in message) waiting.get(message.id)?.(message.context);
    else if (attached.has(message.session)) await onWake(message.session, message.wake);
  }

  function lose(child) {
    if (child !== relay) return;
    relay = null;
    for (const resolve of waiting.values()) resolve("");
    if (attached.size === 0) return;
    retry = setTimeout(start, pause);
    retry.unref();
    pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
  }

  function start() {
    clearTimeout(retry);
    try {
      // Detached, so that Ctrl-C ends the client alone and the relay finishes its queue.
      const options = { cwd: "/", detached: true, stdio: ["pipe", "pipe", "ignore"] };
      const child = (relay = spawnRelay(command[0], command.slice(1), options));
      child.on("error", () => lose(child)).on("close", () => lose(child));
      for (const pipe of [child.stdin, child.stdout]) pipe.on("error", () => {});
      let unfinished = "";
      child.stdout.setEncoding("utf8").on("data", (data) => {
        const lines = (unfinished + data).split("\n");
        unfinished = lines.pop();
        for (const line of lines) hear(line).catch(() => {});
      });
      for (const handle of [child, child.stdin, child.stdout]) handle.unref?.();
      for (const [session, directory] of attached) write({ attach: session, directory });
    } catch {
      lose(relay);
    }
  }

  function write(message) {
    relay?.stdin.write(`${JSON.stringify(message)}\n`);
  }

  return {
    send(directory, payload) {
      const id = ++lastId;
      return withinPatience((resolve) => {
        waiting.set(id, resolve);
        if (!relay) start();
        write({ id, directory, payload });
      }).finally(() => waiting.delete(id));
    },
    attach(directory, session) {
      attached.set(session, directory);
      if (relay) write({ attach: session, directory });
      else start();
    },
    detach(session) {
      if (attached.delete(session)) write({ detach: session });
    },
    async close() {
      const child = relay;
      relay = null;
      attached.clear();
      clearTimeout(retry);
      if (!child) return;
      const unanswered = [...waiting.values()];
      await withinPatience((resolve) => {
        child.on("close", resolve).on("error", resolve);
        child.stdin.end();
      });
      for (const resolve of unanswered) resolve("");
    },
  };
}
