// SPDX-License-Identifier: Apache-2.0
// Node's fetch(), as support/real_clients.py describes. It sends some headers
// that only browsers used to. The certificate comes by NODE_EXTRA_CA_CERTS.
"use strict";

const { setTimeout: sleep } = require("timers/promises");

const [, userAgent, method, url, ...pauses] = process.argv.slice(2);

async function main() {
  const body = method === "POST" ? "form" : undefined;
  for (const pauseMs of pauses) {
    await sleep(Number(pauseMs));
    const response = await fetch(url, { method, body, headers: { "User-Agent": userAgent } });
    await response.arrayBuffer();
    console.log(String(response.status));
  }
}

main();
