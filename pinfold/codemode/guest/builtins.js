// The files of the prelude are joined into one function, whose parameters are the natives of
// bridge.wat. It shares the built-ins with the script, so what carries messages uses only these
// references, taken first, and objects with no prototype. It also does without template literals,
// which QuickJS builds by calling String.prototype.concat.

const { parse, stringify } = JSON;
const { defineProperty, freeze, getPrototypeOf, keys, setPrototypeOf } = Object;
const { isArray } = Array;
const { Error, Map, Promise, RangeError, Set, String, TypeError } = globalThis;

const uncurry = (method) => Function.prototype.call.bind(method);
const slice = uncurry(String.prototype.slice);
const mapGet = uncurry(Map.prototype.get);
const mapSet = uncurry(Map.prototype.set);
const mapDelete = uncurry(Map.prototype.delete);
const mapForEach = uncurry(Map.prototype.forEach);

/** Describes a property that is not enumerable. */
const hidden = (value) => ({ __proto__: null, value, writable: true, configurable: true });

function expose(globals) {
  for (const name of keys(globals)) defineProperty(globalThis, name, hidden(globals[name]));
}

// The kinds of message, as in wire.py.
const CALL = 0;
const TEXT = 1;
const CONSOLE = 2;
const IMAGE = 3;
const STORE = 4;
const RETURN = 5;
const THROW = 6;
