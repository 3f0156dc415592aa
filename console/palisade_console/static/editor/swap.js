// Links and forms with data-swaps change the page in place, so that it keeps its scroll position.
// Without script they work as they are.

let queue = Promise.resolve();

/** Shows the answer to a request. `request` is called when its turn comes, and may return null. */
export function swap(request) {
  queue = queue.then(() => show(request())).catch(() => {
    document.getElementById("offline").hidden = false;
  });
  return queue;
}

async function show(request) {
  if (!request) return;
  const response = await fetch(request);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.body.classList.contains("bare")) return location.reload(); // signed out meanwhile
  document.querySelector("main").replaceWith(page.querySelector("main"));
  history.replaceState(null, "", response.url);
  document.querySelector("main [autofocus]")?.focus();
  document.querySelector("main [role=alert]")?.scrollIntoView({ block: "nearest" });
}

export function post(form, submitter) {
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  return new Request(url, { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swaps]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  swap(() => new Request(link.href));
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-swaps]")) return;
  event.preventDefault();
  swap(() => (form.isConnected ? post(form, submitter) : null)); // a double click sends it once
});
