// The policy editor's script.

import "./picker.js";
import "./reorder.js";
import "./swap.js";

// A click on a row edits it, unless another is being edited: that would lose what was typed.
document.addEventListener("click", ({ target }) => {
  const busy = document.querySelector("tr.editing") || !getSelection().isCollapsed;
  if (busy || target.closest("a, button, summary")) return;
  target.closest("tr[data-name]")?.querySelector("[data-edits]")?.click();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented) return;
  event.target.closest("tr.editing")?.querySelector("[data-cancels]").click();
});

// data-when="action=protect" shows a part of a form only for some values of one of its fields.
function reveal() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    part.hidden = !values.split("|").includes(part.closest("form").elements[name].value);
  }
}
document.addEventListener("change", reveal);
new MutationObserver(reveal).observe(document.body, { childList: true });
reveal();

// A problem's line number leads to that line of the source.
document.addEventListener("click", ({ target }) => {
  const line = target.closest("[data-line]")?.dataset.line;
  const source = document.querySelector("textarea.source");
  if (!line || !source) return;
  const lines = source.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  source.scrollTop = (line - 5) * parseFloat(getComputedStyle(source).lineHeight);
});

// In the first tunnel, choosing a gateway fills in what is known of it.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-fills]")) return;
  for (const [key, value] of Object.entries(target.selectedOptions[0].dataset)) {
    target.form.elements[`${target.name}_${key}`].value = value;
  }
});

// A review's parts stay current, but its buttons act on the version that was loaded.
const stale = document.getElementById("stale");
if (stale) {
  const versionOf = (id) => document.getElementById(id).dataset.version;
  const check = () => (stale.hidden = versionOf("seen") === versionOf("standing"));
  new MutationObserver(check).observe(stale.parentElement, { childList: true });
}
