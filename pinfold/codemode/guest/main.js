// The life of a script, and the three entry points that bridge.wat calls. This file comes last.

const MAX_ERROR_CHARS = 16000;
const unhandled = new Map();
let returned = false;
let returnedJson;

/** End the script, whatever it is doing. */
function fail(thrown, prefix = "") {
  let message = "The script threw something that cannot be shown.";
  let frames = "";
  try {
    message = prefix + (thrown instanceof Error ? plain(thrown) : "Uncaught " + inspect(thrown, []));
    message = slice(message, 0, MAX_ERROR_CHARS);
    if (typeof thrown?.stack === "string") frames = slice(thrown.stack, 0, MAX_ERROR_CHARS);
  } catch {}
  try {
    emit(THROW, made - started, "[" + stringify(message) + "," + stringify(frames) + "]");
  } finally {
    halt();
  }
}

function failIfUnhandled() {
  mapForEach(unhandled, (reason) => fail(reason, "A promise that nothing awaited was rejected: "));
}

function succeed(json) {
  failIfUnhandled();
  emitStoreWrites();
  emit(RETURN, made - started, json ?? "");
}

function exit() {
  succeed();
  halt();
}

async function run({ source, catalog, functions = [], latePrefix, limits: given, store }) {
  try {
    limits = given;
    defineTools(catalog);
    defineFunctions(catalog.length, functions, latePrefix);
    fillStore(store);
    const value = await compile(source, "codemode.js")();
    returnedJson = typeof value === "object" ? toJson(value) : stringify(value);
    returned = true;
  } catch (error) {
    fail(error);
  }
}

/**
 * Each entry of a batch is `[id, ok, value]`: the answer to a call or, with id 0, the script.
 * A fourth item lists the paths in the entry at which the next large strings belong.
 */
function receive(batch, ...strings) {
  let used = 0;
  for (let i = 0; i < batch.length; i++) {
    const entry = batch[i];
    for (let j = 0; entry.length > 3 && j < entry[3].length; j++) {
      const path = entry[3][j];
      let holder = entry;
      for (let k = 0; k < path.length - 1; k++) holder = holder[path[k]];
      holder[path[path.length - 1]] = strings[used++];
    }
    if (entry[0] === 0) run(entry[2]);
    else settleCall(entry[0], entry[1], entry[2]);
  }
  if (started < made) startQueuedCalls();
}

/** No job is left to run; or one threw. */
function idle(threw, thrown) {
  if (threw) fail(thrown);
  if (returned) return succeed(returnedJson);
  if (inFlight > 0) return;
  failIfUnhandled();
  fail(new Error("The script awaits a promise that can never settle: no tool call is in flight, and there are no timers."));
}

function track(promise, reason, handled) {
  if (handled) mapDelete(unhandled, promise);
  else mapSet(unhandled, promise, reason);
}

expose({ exit });

return [receive, idle, track];
