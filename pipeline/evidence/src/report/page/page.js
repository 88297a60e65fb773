// @ts-check

/**
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(selector) {
  return /** @type {HTMLElement[]} */ (Array.from(document.querySelectorAll(selector)));
}

/** @param {HTMLFormElement} form */
function applyFilter(form) {
  const fields = new FormData(form);
  const words = String(fields.get("text")).toLowerCase().split(/\s+/);
  const kind = fields.get("kind");
  for (const pair of all("[data-id]")) {
    const id = (pair.dataset.id ?? "").toLowerCase();
    pair.hidden = !words.every((word) => id.includes(word)) || (kind !== "" && kind !== pair.dataset.kind);
  }
  for (const group of all("[data-group]")) {
    group.hidden = group.querySelector("[data-id]:not([hidden])") === null;
  }
  for (const notice of all("#nothing")) {
    notice.hidden = document.querySelector("[data-id]:not([hidden])") !== null;
  }
}

/** @param {string} fragment */
function openCard(fragment) {
  const card = document.getElementById(fragment.slice(1));
  if (card instanceof HTMLDetailsElement) {
    card.open = true;
  }
}

const filter = document.forms.namedItem("filter");
filter?.addEventListener("input", () => applyFilter(filter));
filter?.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", ({ target }) => {
  openCard((target instanceof Element && target.closest("a")?.hash) || "");
});
openCard(location.hash);
