// Answers an extension's dialogs through Pi's own RPC client, and prints the requests that came.
// Arguments: the client's module, and the script that it is to start.
const [module, cliPath] = process.argv.slice(2);
const { RpcClient } = await import(module);

const answers = {
  select: { value: "b" },
  confirm: { confirmed: true },
  input: { value: "typed" },
  editor: { cancelled: true },
};
const client = new RpcClient({ cliPath });
const requests = [];
client.onEvent(({ type, id, ...request }) => {
  if (type !== "extension_ui_request") return;
  requests.push(request);
  // The client has no method for this: each of its commands waits for a response.
  const response = { type: "extension_ui_response", id, ...answers[request.method] };
  if (request.method in answers) client.process.stdin.write(`${JSON.stringify(response)}\n`);
});

await client.start();
await client.promptAndWait("Go");
await client.stop();
console.log(JSON.stringify(requests));
