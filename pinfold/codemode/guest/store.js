// `store` and `load`. Values are kept as JSON, so each `load` gives a copy.

let stored;
let storedChars = 0;
const changedKeys = { __proto__: null };

const charsOf = (key, json) => (json === undefined ? 0 : key.length + json.length);

function fillStore(entries) {
  stored = setPrototypeOf(entries, null);
  for (const key in stored) storedChars += charsOf(key, stored[key]);
}

function checkKey(key) {
  if (typeof key !== "string") throw new TypeError(`A store key is a string, not ${typeof key}.`);
}

function store(key, value) {
  checkKey(key);
  const json = toJson(value);
  if (json === undefined && value !== undefined) {
    throw new TypeError(`store(${stringify(key)}) takes JSON data, not a ${typeof value}.`);
  }
  if (json !== undefined && json.length > limits.storeValueChars) {
    throw new RangeError(
      `store(${stringify(key)}) was given ${json.length} characters of JSON; the limit is ` +
        `${limits.storeValueChars}. Keep large data in a file.`,
    );
  }
  const total = storedChars - charsOf(key, stored[key]) + charsOf(key, json);
  if (total > limits.storeChars && total > storedChars) {
    throw new RangeError(
      `The store holds at most ${limits.storeChars} characters of JSON. ` +
        "Make room with store(key, undefined).",
    );
  }
  stored[key] = json;
  storedChars = total;
  changedKeys[key] = true;
}

function load(key) {
  checkKey(key);
  return stored[key] === undefined ? undefined : parse(stored[key]);
}

/** One message for each changed key: `[key, value]`, or `[key]` if it was deleted. */
function emitStoreWrites() {
  for (const key in changedKeys) {
    const value = stored[key] === undefined ? "" : "," + stored[key];
    emit(STORE, 0, "[" + stringify(key) + value + "]");
  }
}

expose({ store, load });
