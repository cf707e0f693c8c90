// Runs one command through sandbox-runtime, as a library, for each line on stdin, and prints the
// milliseconds that it took. Arguments: the package's folder, and the command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [folder, command] = process.argv.slice(2);
const { SandboxManager } = await import(pathToFileURL(`${folder}/dist/index.js`));
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});

for await (const _ of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const wrapped = await SandboxManager.wrapWithSandbox(command);
  const child = spawn(wrapped, { shell: true, stdio: ["ignore", "ignore", "inherit"] });
  const [code] = await once(child, "exit");
  SandboxManager.cleanupAfterCommand();
  if (code !== 0) throw new Error(`the command ended with code ${code}`);
  console.log(performance.now() - began);
}
await SandboxManager.reset();
