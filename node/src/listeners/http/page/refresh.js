// Brings the page up to date in place, and leaves alone what the reader has selected or is in.

const pause = 1000 * document.currentScript.dataset.seconds;

function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  return isSelected || part.contains(document.activeElement);
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.matches("main, .pair")) {
    const ids = (part) => [...part.children].map((child) => child.id).join();
    if (ids(old) === ids(fresh)) {
      [...fresh.children].forEach((child, place) => update(old.children[place], child));
      return;
    }
  }
  if (isInUse(old)) return;
  const offsets = [...old.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, place) => (table.scrollLeft = offsets[place] ?? 0));
}

async function refresh() {
  try {
    // The address without any password in it, which `fetch` would refuse.
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(pause) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const name of ["main", "footer"]) update(document.querySelector(name), page.querySelector(name).cloneNode(true));
    document.querySelector("#stale").hidden = true;
  } catch {
    document.querySelector("#stale").hidden = false;
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
