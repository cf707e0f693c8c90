// `TextEncoder` and `TextDecoder`, for UTF-8. Their loops are in strings.wat.

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(input = "") {
    return encodeUtf8(`${input}`.toWellFormed());
  }

  encodeInto(input, target) {
    // Each unit takes a byte or more, so no more than these can fit.
    const bytes = this.encode(`${input}`.slice(0, target.length + 1));
    let written = Math.min(bytes.length, target.length);
    while (isContinuation(bytes[written])) written--;
    target.set(bytes.subarray(0, written));
    return { read: decodeUtf8(bytes.buffer, 0, written, false).length, written };
  }
}

const isContinuation = (byte) => (byte & 0xc0) === 0x80;

/** How many bytes at the end begin a character that the next chunk may finish. */
function unfinishedBytes(bytes) {
  for (let count = 1; count <= 3 && count <= bytes.length; count++) {
    const byte = bytes[bytes.length - count];
    if (isContinuation(byte)) continue;
    const needed = byte < 0xc2 || byte > 0xf4 ? 1 : Math.clz32(~(byte << 24));
    return needed > count ? count : 0;
  }
  return 0;
}

function asBytes(input) {
  if (input instanceof ArrayBuffer) return new Uint8Array(input);
  if (ArrayBuffer.isView(input)) {
    return new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
  }
  throw new TypeError("TextDecoder.decode() takes an ArrayBuffer or a view, such as a Uint8Array.");
}

class TextDecoder {
  #held = [];
  #atStart = true;

  constructor(label = "utf-8", options = {}) {
    if (!/^(unicode-1-1-)?utf-?8$/i.test(`${label}`.trim())) {
      throw new RangeError(`TextDecoder here decodes only UTF-8, not "${label}".`);
    }
    this.encoding = "utf-8";
    this.fatal = Boolean(options?.fatal);
    this.ignoreBOM = Boolean(options?.ignoreBOM);
  }

  decode(input = new Uint8Array(), options = {}) {
    let bytes = asBytes(input);
    if (this.#held.length) {
      const joined = new Uint8Array(this.#held.length + bytes.length);
      joined.set(this.#held);
      joined.set(bytes, this.#held.length);
      bytes = joined;
    }
    const more = Boolean(options?.stream);
    const size = bytes.length - (more ? unfinishedBytes(bytes) : 0);
    const start = bytes.byteOffset;
    const decoded = size ? decodeUtf8(bytes.buffer, start | 0, (start + size) | 0, this.fatal) : "";
    const dropBom = this.#atStart && !this.ignoreBOM;
    this.#held = bytes.slice(size);
    this.#atStart = !more || (this.#atStart && size === 0);
    if (decoded === undefined) throw new TypeError("The bytes are not valid UTF-8.");
    return dropBom && decoded[0] === "\ufeff" ? decoded.slice(1) : decoded;
  }
}

expose({ TextEncoder, TextDecoder });
