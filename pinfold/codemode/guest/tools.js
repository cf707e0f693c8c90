// `tools` and `ALL_TOOLS`, and the queue that holds calls back while too many are in flight.

let limits;
let made = 0;
let started = 0;
let inFlight = 0;
let charsInFlight = 0;
// These run for every call, so a call is an array: QuickJS makes one far faster than an object.
// By id, which counts from 1: [resolve, reject, stack, size of the argument].
const calls = setPrototypeOf([null], null);
const queued = setPrototypeOf([null], null); // by id: [target, argument], until the call starts
const stacks = { __proto__: null }; // by call site

let newResolve;
let newReject;
function capture(resolve, reject) {
  newResolve = resolve;
  newReject = reject;
}

/** A function that calls the host's function number `target`, with `head` before the JSON. */
function hostFunction(target, name, head) {
  const { calls: maxCalls, callsInFlight, charsInFlight: maxChars, argumentChars } = limits;
  return (args = {}) => {
    let json;
    try {
      json = stringify(args);
      if (json === undefined || json.length > argumentChars) {
        throw new TypeError(`The argument of ${name} must be JSON of ${argumentChars} characters at most.`);
      }
    } catch (error) {
      return new Promise((_, reject) => reject(error));
    }
    if (head !== undefined) json = head + json;
    if (made >= maxCalls) fail(new RangeError(`The script made more than ${maxCalls} tool calls.`));
    // By the time that a call fails, the frames that made it are gone.
    const stack = (stacks[callSite()] ??= new Error().stack);
    const promise = new Promise(capture);
    if (made === started && inFlight < callsInFlight && charsInFlight < maxChars) {
      emit(CALL, target, json);
      started++;
      inFlight++;
      charsInFlight += json.length;
      queued[made + 1] = null;
    } else {
      queued[made + 1] = [target, json];
    }
    calls[++made] = [newResolve, newReject, stack, json.length];
    return promise;
  };
}

function startQueuedCalls() {
  while (started < made && inFlight < limits.callsInFlight && charsInFlight < limits.charsInFlight) {
    const call = queued[++started];
    queued[started] = null;
    emit(CALL, call[0], call[1]);
    inFlight++;
    charsInFlight += call[1].length;
  }
}

function settleCall(id, ok, value) {
  const call = calls[id];
  calls[id] = null;
  inFlight--;
  charsInFlight -= call[3];
  if (ok) call[0](value);
  else call[1](defineProperty(new Error(value), "stack", hidden(call[2])));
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

let latePrefix;
let lateTarget;

/** A tool that the host may have by now. It is kept, so that only the first use is slow. */
function lateTool(name) {
  const value = hostFunction(lateTarget, name, name + "\n");
  defineProperty(tools, name, { value });
  return value;
}

/** The only tool that differs from `wanted` in just case and punctuation; else an error. */
function findTool(wanted) {
  if (latePrefix && wanted.toLowerCase().startsWith(latePrefix)) return lateTool(wanted);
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

/** The host numbers its tools first, then its functions, then the late tools. */
function defineFunctions(first, functions, prefix) {
  for (let i = 0; i < functions.length; i++) {
    const { 0: holder, 2: name } = functions[i];
    let call; // made on first use: most scripts call none of these
    (holder ? (globalThis[holder] ??= {}) : globalThis)[name] = async (...args) =>
      (await (call ??= hostFunction(first + i, name))(args)) ?? undefined;
  }
  latePrefix = prefix;
  lateTarget = first + functions.length;
}

expose({ tools, ALL_TOOLS: allTools });
