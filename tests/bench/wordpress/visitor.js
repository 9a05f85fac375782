// SPDX-License-Identifier: Apache-2.0
// Reports how this page loaded, and then does what the answer says. The reports
// go to a server of their own, so that httpd's connections carry only the site.
"use strict";

const COLLECTOR = "https://192.0.2.2/"; // The near end of support/link.py.
// A global that exists once the page's other scripts have run.
const NEEDS = document.currentScript.dataset.needs ?? "jQuery";

function measure() {
  const [navigation] = performance.getEntriesByType("navigation");
  const brokenImages = [...document.images].filter((image) => !image.naturalWidth);
  const brokenStyles = [...document.querySelectorAll("link[rel=stylesheet]")]
    .filter((link) => !link.sheet);
  return {
    ms: navigation.loadEventStart,
    whole: !brokenImages.length && !brokenStyles.length && NEEDS in window,
    protocol: navigation.nextHopProtocol,
  };
}

async function report(page) {
  const response = await fetch(COLLECTOR, { method: "POST", body: JSON.stringify(page) });
  return response.json();
}

function act({ path, comment }) {
  if (comment) {
    const fields = document.getElementById("commentform").elements;
    fields.author.value = "Ada";
    fields.email.value = "ada@example.org";
    fields.comment.value = comment;
    fields.submit.click();
  } else {
    document.body.appendChild(Object.assign(document.createElement("a"), { href: path })).click();
  }
}

addEventListener("load", () => setTimeout(async () => {
  let click = await report(measure());
  while (!click) {
    // Firefox now and then drops a poll that has been quiet for some seconds.
    click = await report(null).catch(() => null);
  }
  act(click);
}));
