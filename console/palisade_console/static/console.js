// What every page may use. Markup asks for it by data attributes, since no script is inline.

const INTERVAL_MS = 3000;
const BUSY_INTERVAL_MS = 500;

// data-opens="ID" shows a dialog, data-closes hides it, and data-copies="ID" copies a text.
document.addEventListener("click", ({ target }) => {
  const opens = target.closest("[data-opens]");
  if (opens) document.getElementById(opens.dataset.opens).showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
  const copies = target.closest("[data-copies]");
  if (copies) copy(document.getElementById(copies.dataset.copies), copies);
  if (target.closest("[data-prints]")) print();
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(target) || opens) menu.open = false;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
  const search = document.querySelector("[role=search] input[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// A control with data-submits sends its form when it changes.
document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
});

async function copy(source, button) {
  getSelection().selectAllChildren(source);
  if (!navigator.clipboard) return; // as over plain HTTP: the selection is the next best thing
  await navigator.clipboard.writeText(source.textContent.trim());
  button.textContent = "Copied";
}

// Parts with an id and data-live are kept current, by fetching the page again.
async function refresh() {
  const options = { headers: { "X-Refresh": "live" }, signal: AbortSignal.timeout(10000) };
  const response = await fetch(location.href, options);
  if (response.redirected || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);

  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next && !part.isEqualNode(next) && !inUse(part)) replace(part, next);
  }
}

// The keyboard keeps its place. If that place has gone, the part waits until it is left.
function replace(part, next) {
  const focused = part.querySelector(":focus-visible");
  const twins = focused ? [...next.querySelectorAll(focused.tagName)].filter((each) => each.isEqualNode(focused)) : [];
  if (focused && twins.length !== 1) return;
  part.replaceWith(next);
  twins[0]?.focus({ preventScroll: true });
}

function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selected || part.querySelector(":is(input, select, textarea):focus, :active, [open]") !== null;
}

async function tick() {
  if (!document.hidden) {
    const failed = await refresh().then(() => false, () => true);
    document.getElementById("offline").hidden = !failed;
  }
  schedule();
}

function schedule() {
  if (!document.querySelector("[data-live]")) return;
  setTimeout(tick, document.querySelector("[aria-busy]") ? BUSY_INTERVAL_MS : INTERVAL_MS);
}

document.querySelector("dialog[data-shown]")?.showModal();
schedule();
