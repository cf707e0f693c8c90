// `tools` and `ALL_TOOLS`, and the queue that holds calls back while too many are in flight.

let limits;
let made = 0;
let started = 0;
let inFlight = 0;
let charsInFlight = 0;
let firstQueued = null;
let lastQueued = null;
const awaitingHost = { __proto__: null }; // by id, which counts started calls from 1

const hasRoom = () => inFlight < limits.callsInFlight && charsInFlight < limits.charsInFlight;

function startCall(call) {
  emit(CALL, call.target, call.json);
  awaitingHost[++started] = call;
  inFlight++;
  charsInFlight += call.chars;
  call.json = null;
}

function startQueuedCalls() {
  while (firstQueued !== null && hasRoom()) {
    const call = firstQueued;
    firstQueued = call.next;
    call.next = null;
    startCall(call);
  }
}

/** A function that calls the host's function number `target` and gives a promise. */
function hostFunction(target, name) {
  return (args = {}) => {
    // Once the call fails, the script's frames are gone. This remembers them.
    const error = new Error();
    if (++made > limits.calls) {
      fail(new RangeError(`The script made more than ${limits.calls} tool calls.`));
    }
    return new Promise((resolve, reject) => {
      const json = stringify(args);
      if (json === undefined) throw new TypeError(`The argument of ${name} must be JSON data.`);
      const chars = json.length;
      if (chars > limits.argumentChars) {
        throw new RangeError(
          `The argument of ${name} is over ${limits.argumentChars} characters. Send it in parts.`,
        );
      }
      const call = { target, json, chars, resolve, reject, error, next: null };
      if (firstQueued === null && hasRoom()) return startCall(call);
      if (firstQueued === null) firstQueued = call;
      else lastQueued.next = call;
      lastQueued = call;
    });
  };
}

function settleCall(id, ok, value) {
  const call = awaitingHost[id];
  delete awaitingHost[id];
  inFlight--;
  charsInFlight -= call.chars;
  if (ok) return call.resolve(value);
  defineProperty(call.error, "message", { __proto__: null, value, writable: true, configurable: true });
  call.reject(call.error);
}

const tools = {};
const allTools = [];
const folded = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

function editDistance(a, b) {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length];
}

/** The only tool that differs from `wanted` in just case and punctuation; else an error. */
function findTool(wanted) {
  const key = folded(wanted);
  const names = allTools.map((tool) => tool.name);
  const matches = names.filter((name) => folded(name) === key);
  if (matches.length === 1 && key !== "") return tools[matches[0]];
  const nearest = names
    .map((name) => ({ name, distance: editDistance(key.slice(0, 64), folded(name)) }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, 12)
    .map(({ name }) => name);
  const more = names.length > nearest.length ? " (ALL_TOOLS has the rest)" : "";
  const offer = names.length ? `Tools, nearest first: ${nearest.join(", ")}${more}.` : "It has none.";
  throw new TypeError(`This script has no tool named ${stringify(wanted)}. ${offer}`);
}

// Only names that are no tool get this far. `await` and JSON.stringify probe for the two below.
setPrototypeOf(
  tools,
  new Proxy(freeze({ __proto__: null }), {
    __proto__: null,
    get(_, name) {
      if (typeof name === "symbol" || name === "then" || name === "toJSON") return undefined;
      return name in Object.prototype ? Object.prototype[name] : findTool(name);
    },
  }),
);

function defineTools(catalog) {
  for (let target = 0; target < catalog.length; target++) {
    const { 0: ownName, 1: name, 2: description } = catalog[target];
    const value = hostFunction(target, name);
    defineProperty(tools, name, { value, enumerable: true });
    if (ownName !== name) defineProperty(tools, ownName, { value });
    allTools[target] = { name, description };
  }
}

expose({ tools, ALL_TOOLS: allTools });
