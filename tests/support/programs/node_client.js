// SPDX-License-Identifier: Apache-2.0
// Node's http.Agent, as support/real_clients.py describes.
"use strict";

const { setTimeout: sleep } = require("timers/promises");

const [certificate, userAgent, method, url, ...pauses] = process.argv.slice(2);
const secure = url.startsWith("https:");
const http = require(secure ? "https" : "http");
const ca = secure ? require("fs").readFileSync(certificate) : undefined;
const agent = new http.Agent({ keepAlive: true, ca });

function fetchStatus() {
  return new Promise((resolve, reject) => {
    const options = { agent, method, headers: { "User-Agent": userAgent } };
    http
      .request(url, options, (response) => {
        response.on("error", reject).resume();
        response.on("end", () => resolve(response.statusCode));
      })
      .on("error", reject)
      .end(method === "POST" ? "form" : undefined);
  });
}

async function main() {
  for (const pauseMs of pauses) {
    await sleep(Number(pauseMs));
    console.log(String(await fetchStatus()));
  }
  agent.destroy();
}

main();
