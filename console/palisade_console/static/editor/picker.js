// A field with data-choices offers the objects that it could name, for the word at the caret.

const SEPARATOR = /[,\n]/;

const listOf = (field) => document.getElementById(field.getAttribute("aria-controls"));
const activeIn = (field) => listOf(field).querySelector("[aria-selected=true]");

/** Where the word at the caret starts and ends. */
function word(field) {
  const { value, selectionStart: caret } = field;
  const head = value.slice(0, caret).split(SEPARATOR).pop().trimStart();
  return [caret - head.length, caret + value.slice(caret).split(SEPARATOR)[0].length];
}

/** A click offers everything, and typing narrows that down. */
async function offer(field, narrowed = false) {
  const text = field.value;
  const typed = narrowed ? text.slice(...word(field)).trim() : "";
  const response = await fetch(`${field.dataset.choices}&q=${encodeURIComponent(typed)}`);
  if (!response.ok || response.redirected) return;
  const choices = await response.json();
  if (field.value !== text || document.activeElement !== field) return;
  const taken = text.split(SEPARATOR).map((each) => each.trim());
  show(field, choices.filter((choice) => !taken.includes(choice.word)));
}

function show(field, choices) {
  const list = listOf(field);
  list.replaceChildren(...choices.map((choice, index) => {
    const option = Object.assign(document.createElement("li"), { id: `${list.id}-${index}`, role: "option" });
    const [name, detail] = [document.createElement("span"), document.createElement("small")];
    name.textContent = option.dataset.word = choice.word;
    detail.textContent = [choice.kind, choice.detail].filter(Boolean).join(" · ");
    option.append(name, detail);
    return option;
  }));
  list.hidden = choices.length === 0;
  if (field.role === "combobox") field.ariaExpanded = String(!list.hidden);
  field.removeAttribute("aria-activedescendant");
}

function choose(field, option) {
  const name = option.dataset.word;
  const quoted = /[,"]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name;
  if ("single" in field.dataset) field.value = name;
  else field.setRangeText(quoted, ...word(field), "end");
  show(field, []);
}

function step(field, by) {
  const options = [...listOf(field).children];
  const current = options.indexOf(activeIn(field));
  const next = options.at(current < 0 ? Math.min(by, 0) : (current + by) % options.length);
  for (const option of options) option.ariaSelected = String(option === next);
  field.setAttribute("aria-activedescendant", next.id);
  next.scrollIntoView({ block: "nearest" });
}

for (const type of ["input", "click"]) {
  document.addEventListener(type, ({ target }) => {
    if (target.matches("[data-choices]")) offer(target, type === "input");
  });
}

document.addEventListener("focusout", ({ target }) => {
  if (target.matches("[data-choices]") && listOf(target)) show(target, []);
});

document.addEventListener("pointerdown", (event) => {
  const list = event.target.closest(".picker ul");
  if (!list) return;
  event.preventDefault(); // the field keeps the focus
  const option = event.target.closest("[role=option]");
  if (option) choose(list.parentElement.querySelector("[data-choices]"), option);
});

document.addEventListener("keydown", (event) => {
  const { target: field, key } = event;
  if (!field.matches("[data-choices]")) return;
  if (listOf(field).hidden) {
    if (key === "ArrowDown" && field.role === "combobox") offer(field);
    return;
  }
  if (key === "ArrowDown" || key === "ArrowUp") step(field, key === "ArrowDown" ? 1 : -1);
  else if (key === "Enter" && activeIn(field)) choose(field, activeIn(field));
  else if (key === "Escape") show(field, []);
  else return;
  event.preventDefault();
});
