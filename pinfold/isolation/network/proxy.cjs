// Preloaded into Node in a sandbox that has a network, so that `fetch` finds the proxy.
// Node 22.21 and 24 do that themselves under NODE_USE_ENV_PROXY; this is for the older ones.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

// Node 22 would warn in the output of every command that its proxy support is experimental.
for (const listener of process.listeners("warning")) {
  process.off("warning", listener);
  process.on("warning", (warning) => warning.code === "UNDICI-EHPA" || listener(warning));
}

if (!process.allowedNodeEnvironmentFlags.has("--use-env-proxy") && globalThis.fetch) {
  const original = globalThis.fetch;
  let prepared = false;
  globalThis.fetch = function fetch(input, init = undefined) {
    if (!prepared) useProxy();
    prepared = true;
    return original(input, init);
  };
}

// Node exports no Agent, but makes one when its HTTP client is first touched.
function useProxy() {
  new Headers();
  const Agent = globalThis[DISPATCHER]?.constructor;
  if (Agent?.name === "Agent") globalThis[DISPATCHER] = new Agent({ connect });
}

function connect({ hostname, port, protocol, servername }, done) {
  const net = require("node:net");
  const secure = protocol === "https:";
  port ||= secure ? 443 : 80;

  const finish = (socket, ready) => {
    socket.once("error", done).once(ready, () => done(null, socket.off("error", done)));
  };
  const startTls = (socket) => {
    servername ||= net.isIP(hostname) ? undefined : hostname;
    finish(require("node:tls").connect({ socket, host: hostname, servername }), "secureConnect");
  };

  const { HTTPS_PROXY, NO_PROXY = "" } = process.env;
  if (!HTTPS_PROXY || NO_PROXY.split(",").includes(hostname)) {
    const socket = net.connect({ host: hostname, port, autoSelectFamily: true });
    return secure ? startTls(socket) : finish(socket, "connect");
  }
  const path = `${net.isIPv6(hostname) ? `[${hostname}]` : hostname}:${port}`;
  require("node:http")
    .request(HTTPS_PROXY, { method: "CONNECT", path, agent: false })
    .on("error", done)
    .on("connect", ({ statusCode, statusMessage }, socket) => {
      if (statusCode === 200) return secure ? startTls(socket) : done(null, socket);
      socket.destroy();
      done(new Error(`The proxy answered ${statusCode} ${statusMessage}`));
    })
    .end();
}
