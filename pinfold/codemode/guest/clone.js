// `structuredClone`.

const ERROR_TYPES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
const BOXES = [Boolean, Number, String, BigInt];
const UNCLONEABLE = [Promise, WeakMap, WeakSet, WeakRef, Symbol, Iterator];

function refuseToClone(what) {
  throw new DOMException(`structuredClone() cannot copy ${what}.`, "DataCloneError");
}

function structuredClone(root, options) {
  const copies = new Map();

  function clone(value) {
    if (typeof value === "function" || typeof value === "symbol") refuseToClone(`a ${typeof value}`);
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    // The copy is known before its children are made, since they may lead back to it.
    const remember = (copy) => (copies.set(value, copy), copy);
    if (isArray(value)) return withProperties(value, remember(new Array(value.length)));
    if (getPrototypeOf(value) === Object.prototype) return withProperties(value, remember({}));
    if (value instanceof Date) return remember(new Date(value.getTime()));
    if (value instanceof RegExp) return remember(new RegExp(value.source, value.flags));
    if (value instanceof ArrayBuffer) return remember(value.slice(0));
    if (ArrayBuffer.isView(value)) {
      const View = globalThis[value[Symbol.toStringTag]];
      return remember(new View(clone(value.buffer), value.byteOffset, value.length ?? value.byteLength));
    }
    if (value instanceof Map) {
      const copy = remember(new Map());
      for (const [key, item] of [...value]) copy.set(clone(key), clone(item));
      return copy;
    }
    if (value instanceof Set) {
      const copy = remember(new Set());
      for (const item of [...value]) copy.add(clone(item));
      return copy;
    }
    if (value instanceof Error) {
      const Type = ERROR_TYPES.find((type) => type.name === value.name) ?? Error;
      const copy = remember(new Type(value.message));
      defineProperty(copy, "stack", hidden(value.stack));
      return "cause" in value ? defineProperty(copy, "cause", hidden(clone(value.cause))) : copy;
    }
    if (BOXES.some((type) => value instanceof type)) return remember(Object(value.valueOf()));
    const refused = UNCLONEABLE.find((type) => value instanceof type);
    if (refused) refuseToClone(`a ${refused.name}`);
    return withProperties(value, remember({}));
  }

  function withProperties(value, copy) {
    for (const key of keys(value)) {
      const item = clone(value[key]);
      if (key === "__proto__") defineProperty(copy, key, { ...hidden(item), enumerable: true });
      else copy[key] = item;
    }
    return copy;
  }

  const copy = clone(root);
  for (const buffer of options?.transfer ?? []) buffer.transfer(0);
  return copy;
}

expose({ structuredClone });
