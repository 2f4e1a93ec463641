// Pi's events, worded as hook events. Pi runs this again for each new, resumed, forked or reloaded session.
export default function (pi) {
  const WAKE = "neosiand-wake";
  const relay = openRelay(COMMAND, wake);
  const toolInputs = new Map();
  let context; // of the latest event
  let started;
  let startContext = "";
  let renewal = "startup"; // why the start context is to be fetched before the next run
  let run = null; // { id, prompted, answer, error }

  function send(name, fields) {
    const session_id = context.sessionManager.getSessionId();
    return relay.send(context.cwd, { session_id, hook_event_name: name, prompt_id: run?.id, ...fields });
  }

  // An error in a handler would be shown to the user in the middle of their work.
  function on(name, handler) {
    pi.on(name, async (event, latest) => {
      context = latest;
      try {
        return await handler(event);
      } catch {}
    });
  }

  // Pi can discard or park a message that it queues. One that is left here has no receipt, and is offered again.
  function wake(_session, content) {
    if (context.isIdle()) pi.sendMessage({ customType: WAKE, content, display: true }, { triggerTurn: true });
  }

  const news = (content) => ({ customType: "neosiand", content, display: true });

  function textOf(content) {
    if (typeof content === "string") return content;
    return (content ?? []).flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
  }

  // The last text of a run is its answer, so each is held until something follows it.
  function moveOn() {
    if (run?.answer) send("AssistantResponse", { text: run.answer });
    if (run) run.answer = "";
  }

  // The context is fetched for the first run, so that it is fresh and Pi's start waits for no daemon.
  on("session_start", () => {
    started = send("SessionStart", { source: "startup", no_context: true });
    if (["tui", "rpc"].includes(context.mode)) relay.attach(context.cwd, context.sessionManager.getSessionId());
  });

  on("before_agent_start", async (event) => {
    await started;
    if (renewal) startContext = (await send("SessionStart", { source: renewal })) || startContext;
    renewal = null;
    // Pi forgets a section after each run. The same text each time keeps the provider's cache.
    if (startContext) event.systemPromptOptions.sections.neosiand = startContext;
    run = { id: crypto.randomUUID(), prompted: typeof event.prompt === "string" };
    const told = run.prompted && (await send("UserPromptSubmit", { prompt: event.prompt }));
    return told ? { message: news(told) } : undefined;
  });

  on("message_end", ({ message }) => {
    if (message.role === "assistant") {
      moveOn();
      run.answer = textOf(message.content);
      run.error = message.stopReason === "error" && (message.errorMessage || "The request failed.");
    } else if (message.role === "user" && run.prompted) {
      run.prompted = false; // already sent as the run began
    } else if (message.role === "user" || message.customType === WAKE) {
      moveOn();
      send("UserPromptSubmit", { prompt: textOf(message.content), no_context: true });
    }
  });

  // Unlike `tool_result`, these two also fire for a tool that is unknown or blocked.
  on("tool_execution_start", (event) => {
    moveOn();
    toolInputs.set(event.toolCallId, event.args);
  });

  on("tool_execution_end", async ({ toolCallId, toolName, result, isError }) => {
    const call = { tool_use_id: toolCallId, tool_name: toolName, tool_input: toolInputs.get(toolCallId) };
    toolInputs.delete(toolCallId);
    const outcome = { [isError ? "error" : "tool_response"]: textOf(result?.content) };
    const fields = { ...call, ...outcome, no_context: context.signal?.aborted };
    const told = await send(isError ? "PostToolUseFailure" : "PostToolUse", fields);
    if (told) pi.sendMessage(news(told), { triggerTurn: false });
  });

  on("agent_settled", ({ aborted }) => {
    const name = aborted ? "Interrupt" : run.error ? "StopFailure" : "Stop";
    send(name, { last_assistant_message: run.answer, error: run.error });
    run = null;
  });

  on("session_compact", ({ compactionEntry }) => {
    moveOn();
    send("PostCompact", { compact_summary: compactionEntry.summary });
    renewal = "compact";
  });

  on("session_shutdown", async ({ reason }) => {
    moveOn();
    send("SessionEnd", { reason });
    await relay.close();
  });
}
