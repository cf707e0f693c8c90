// Pi's side of codemode.py: runs each script it reads, and answers with the time and the result.
// Usage: node codemode_peer.mjs PACKAGE_FOLDER TEXTS.json

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [packageFolder, textsFile] = process.argv.slice(2);
const { CodemodeSandbox } = await import(pathToFileURL(`${packageFolder}/dist/index.js`));
const texts = JSON.parse(readFileSync(textsFile, "utf8"));

const sandbox = new CodemodeSandbox({
  tools: [
    { name: "double", execute: async ({ n }) => ({ n: n * 2 }) },
    { name: "read", execute: async ({ name }) => texts[name] },
  ],
});

for await (const line of createInterface({ input: process.stdin })) {
  const began = performance.now();
  const { value, error } = await sandbox.execute(JSON.parse(line));
  console.log(JSON.stringify({ ms: performance.now() - began, value, error }));
}
await sandbox.close();
