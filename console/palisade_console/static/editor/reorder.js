// Rows move by their handles: by dragging, or with the arrow keys.

import { post, swap } from "./swap.js";

const EDGE_PX = 60;

const rows = () => [...document.querySelectorAll("tr[data-name]")];

/** `where` gets the row as it is when its turn comes, and gives its new position, from 1. */
function move(name, where) {
  swap(() => {
    const row = rows().find((each) => each.dataset.name === name);
    const form = document.getElementById("move");
    const to = row && where(Number(row.dataset.position));
    if (!to || to === Number(row.dataset.position) || to > Number(form.dataset.total)) return null;
    form.elements.moved.value = name;
    form.elements.follows.value = row.dataset.follows;
    form.elements.to.value = to;
    return post(form);
  }).then(() => {
    const row = rows().find((each) => each.dataset.name === name);
    row?.querySelector(".handle").focus();
    announce(row ? `${name} is at position ${row.dataset.position}.` : "");
  });
}

const status = Object.assign(document.createElement("div"), { className: "unseen", role: "status" });
document.body.append(status);

function announce(text) {
  status.textContent = text;
}

document.addEventListener("keydown", (event) => {
  const name = event.target.closest(".handle")?.closest("tr").dataset.name;
  const where = {
    ArrowUp: (position) => position - 1,
    ArrowDown: (position) => position + 1,
    Home: () => 1,
    End: () => Number(document.getElementById("move").dataset.total),
  }[event.key];
  if (name === undefined || !where) return;
  event.preventDefault();
  move(name, where);
});

document.addEventListener("pointerdown", (event) => {
  const handle = event.target.closest(".handle");
  if (!handle || event.button !== 0) return;
  const row = handle.closest("tr");
  const dragging = new AbortController();
  const options = { signal: dragging.signal };
  let target = null;

  const mark = (next) => {
    target?.classList.remove("drop-above", "drop-below");
    target = next === row ? null : next;
    const above = target && Number(target.dataset.position) < Number(row.dataset.position);
    target?.classList.add(above ? "drop-above" : "drop-below");
  };
  const finish = (dropped) => {
    const to = dropped && target && Number(target.dataset.position);
    mark(null);
    row.classList.remove("dragged");
    dragging.abort();
    if (to) move(row.dataset.name, () => to);
  };

  handle.setPointerCapture(event.pointerId);
  handle.addEventListener("pointermove", ({ clientY }) => {
    row.classList.add("dragged");
    mark(rows().findLast((each) => each.getBoundingClientRect().top <= clientY) ?? rows()[0]);
    if (clientY < EDGE_PX) scrollBy(0, clientY - EDGE_PX);
    if (clientY > innerHeight - EDGE_PX) scrollBy(0, clientY - innerHeight + EDGE_PX);
  }, options);
  handle.addEventListener("pointerup", () => finish(true), options);
  handle.addEventListener("pointercancel", () => finish(false), options);
  document.addEventListener("keydown", ({ key }) => key === "Escape" && finish(false), options);
});
