// Calls every method of Pi's own RPC client, and prints what came of it.
// Arguments: the client's module, and the script that it is to start.
const [module, cliPath] = process.argv.slice(2);
const { RpcClient } = await import(module);

const client = new RpcClient({ cliPath, provider: "scripted", model: "scripted" });
const seen = {};
await client.start();

await client.setSteeringMode("all");
await client.setFollowUpMode("all");
await client.setAutoCompaction(false);
await client.setAutoRetry(false);
await client.setSessionName("Driven");
await client.setThinkingLevel("low");
seen.levels = await client.getAvailableThinkingLevels();
seen.level = (await client.cycleThinkingLevel()).level;
seen.models = (await client.getAvailableModels()).map((model) => model.id).sort();
seen.cycled = (await client.cycleModel()).model.id;
seen.model = (await client.setModel("scripted", "scripted")).id;
seen.hasCommands = Array.isArray(await client.getCommands());

await client.steer("Never sent");
await client.followUp("Nor this");
seen.cleared = await client.clearQueue();

const events = await client.promptAndWait("First");
const steps = events.map((event) => event.assistantMessageEvent);
seen.streamed = steps.map((step) => (step?.type === "text_delta" ? step.delta : "")).join("");
seen.toolOutput = events.find((event) => event.type === "tool_execution_end").result.content[0].text;
seen.bash = await client.bash("echo mine");
await client.promptAndWait("Second");
seen.last = await client.getLastAssistantText();
seen.toolCalls = (await client.getSessionStats()).toolCalls;
seen.summary = (await client.compact()).summary;
seen.page = (await client.exportHtml("page.html")).path;

const { sessionFile } = await client.getState();
const { entries, leafId } = await client.getEntries();
seen.leafIsLast = entries.at(-1).id === leafId && (await client.getTree()).leafId === leafId;
seen.cloned = await client.clone();
seen.forked = await client.fork((await client.getForkMessages())[1].entryId);
await client.newSession(sessionFile);
seen.fresh = await client.getMessages();
await client.switchSession(sessionFile);
seen.name = (await client.getState()).sessionName;
seen.refusal = await client.setModel("no", "such").catch((error) => error.message);

const idle = client.waitForIdle();
await client.prompt("Never answered");
await client.abortRetry();
await client.abortBash();
await client.abort();
await idle;

await client.stop();
console.log(JSON.stringify(seen));
