// `text`, `image` and `console`. The host counts what they print against its limits.

/** Plain data for the objects that JSON.stringify would silently turn into `{}`. */
function withCollections(value) {
  if (value instanceof Error) return { name: value.name, message: value.message, ...value };
  if (value instanceof Set) return [...value];
  if (!(value instanceof Map)) return value;
  const keyedByText = [...value.keys()].every((key) => typeof key === "string");
  return keyedByText ? Object.fromEntries(value) : [...value];
}

function toJson(value) {
  // Copies hide cycles from JSON.stringify, unless each thing always has the same copy.
  const copies = new Map();
  return stringify(value, (_, item) => {
    if (typeof item !== "object" || item === null) return item;
    const copy = mapGet(copies, item) ?? withCollections(item);
    if (copy !== item) mapSet(copies, item, copy);
    return copy;
  });
}

function text(value) {
  const isData = typeof value === "object" && !(value instanceof Error);
  emit(TEXT, 0, isData ? toJson(value) : plain(value));
}

const plain = (value) => (typeof value === "object" ? inspect(value, []) : String(value));

/** Compact JSON for plain data, and something as telling for all else. */
function inspect(value, parents) {
  if (typeof value === "string") return stringify(value);
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function ${value.name || "(anonymous)"}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length >= 64) return "[...]";
  parents.push(value);
  try {
    return inspectObject(value, (child) => inspect(child, parents));
  } catch (error) {
    return `[unreadable: ${error?.message}]`;
  } finally {
    parents.pop();
  }
}

function inspectObject(value, show) {
  const list = (items) => Array.from(items, show).join(",");
  const fields = () => keys(value).map((key) => `${stringify(key)}:${show(value[key])}`).join(",");
  if (isArray(value)) return `[${list(value)}]`;
  if (value instanceof Error) {
    const extra = keys(value).length ? ` {${fields()}}` : "";
    const cause = value.cause === undefined ? "" : ` (cause: ${show(value.cause)})`;
    return `${value.name}: ${value.message}${extra}${cause}`;
  }
  if (value instanceof Map) {
    const pairs = Array.from(value, ([key, item]) => `${show(key)} => ${show(item)}`);
    return `Map(${value.size}) {${pairs.join(",")}}`;
  }
  if (value instanceof Set) return `Set(${value.size}) {${list(value)}}`;
  if (value instanceof RegExp) return String(value);
  if (value instanceof Promise) return "[Promise: await it to get its value]";
  if (value instanceof ArrayBuffer) return `ArrayBuffer(${value.byteLength})`;
  if (ArrayBuffer.isView(value)) return `${value[Symbol.toStringTag]} [${list(value)}]`;
  return typeof value.toJSON === "function" ? show(value.toJSON()) : `{${fields()}}`;
}

const logged = (value) => (typeof value === "string" ? value : inspect(value, []));

function log(...values) {
  if (values.length > 1 && typeof values[0] === "string" && values[0].includes("%")) {
    const first = values.shift().replace(/%[sdifoOj%]/g, (mark) => {
      if (mark === "%%") return "%";
      return values.length ? logged(values.shift()) : mark;
    });
    values.unshift(first);
  }
  emit(CONSOLE, 0, values.map(logged).join(" "));
}

const console = {
  dir: (value) => log(value),
  table: (value) => log(value),
  assert: (holds, ...values) => (holds ? undefined : log("Assertion failed:", ...values)),
  groupEnd() {},
};
for (const name of ["log", "info", "warn", "error", "debug", "trace", "group"]) console[name] = log;

// How each type starts in base64, in the order of IMAGE_TYPES in wire.py.
const IMAGE_STARTS = [/^iVBORw0KGg/, /^\/9j\//, /^R0lGOD[dl]h/, /^UklG.{8}RUJQ/];

function image(source) {
  const isBlock = source?.type === "image";
  const given = isBlock ? source.data : (source?.image_url ?? source);
  const header = typeof given === "string" && /^data:[^,]*;base64,/i.exec(given.slice(0, 256));
  if (typeof given !== "string" || !(header || isBlock)) {
    throw new TypeError(
      'image() takes a base64 "data:" URL, {image_url} with one, or a block ' +
        '{type: "image", data, mimeType}. It cannot fetch a remote URL.',
    );
  }
  let data;
  try {
    data = Uint8Array.fromBase64(given.slice(header ? header[0].length : 0)).toBase64();
  } catch {
    throw new TypeError("image() was given data that is not valid base64.");
  }
  const type = IMAGE_STARTS.findIndex((start) => start.test(data.slice(0, 16)));
  if (type < 0) throw new TypeError("image() was given data that is not PNG, JPEG, GIF or WebP.");
  emit(IMAGE, type, data);
}

expose({ text, image, console });
