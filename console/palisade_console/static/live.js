// Keeps the parts of a page that are marked data-live current, by fetching the page again.
"use strict";

const INTERVAL_MS = 3000;
const BUSY_INTERVAL_MS = 500;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.redirected || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);

  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !part.isEqualNode(next) && !inUse(part)) part.replaceWith(next);
  }
}

function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selected || part.querySelector(":focus-visible") !== null;
}

async function tick() {
  if (!document.hidden) {
    const failed = await refresh().then(() => false, () => true);
    document.getElementById("offline").hidden = !failed;
  }
  schedule();
}

function schedule() {
  setTimeout(tick, document.querySelector("[aria-busy]") ? BUSY_INTERVAL_MS : INTERVAL_MS);
}

if (document.querySelector("[data-live]")) schedule();
