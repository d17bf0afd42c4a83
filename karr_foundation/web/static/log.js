// Keeps the log pane. Lines are only ever added to it while somebody reads or selects, so neither is disturbed.

const MOST_LINES = 5000; // A pane that follows a running step starts afresh at this size.
const LEAST_HEIGHT = 240;

const paneIn = (root) => root.querySelector(".pane");
const linesOf = (pane) => pane.querySelector(".lines");
const hasSelection = (pane) => !getSelection().isCollapsed && getSelection().containsNode(pane, true);
const isAtEnd = (pane) => pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 8;
const isFollowing = (pane) => isAtEnd(pane) && !hasSelection(pane) && pane.dataset.cursor !== "settled" && !pane.hasAttribute("data-matches");

// Adds to the request for a fresh page what the pane has. While somebody reads an attempt, no later one replaces it.
export function prepare(address, headers) {
  const pane = paneIn(document);
  if (!pane) return;
  if (!isAtEnd(pane) || hasSelection(pane)) address.searchParams.set("attempt", pane.dataset.attempt);
  const hasFallenBehind = pane.dataset.isBehind || (isFollowing(pane) && linesOf(pane).childElementCount > MOST_LINES);
  if (hasFallenBehind && isAtEnd(pane) && !hasSelection(pane)) {
    for (const key of ["line", "from"]) address.searchParams.delete(key);
    address.searchParams.set("until", "end");
  } else {
    headers["X-Karr-Log"] = `${pane.dataset.attempt}:${pane.dataset.cursor}`;
  }
}

// Takes the lines of a fresh page's pane. Call this once the rest of the page is up to date.
export function merge(fresh) {
  const pane = paneIn(document);
  if (!pane || !fresh) return;
  if (pane === fresh) return open(pane);
  const follows = isFollowing(pane);
  if (fresh.hasAttribute("data-continued")) {
    if (!linesOf(fresh).childElementCount) return;
    append(pane, fresh);
    if (follows && fresh.dataset.cursor === "settled") pane.dataset.isBehind = "yes";
    if (follows) pane.scrollTop = pane.scrollHeight;
    fit(pane);
  } else if (!hasSelection(pane)) {
    const top = pane.scrollTop;
    pane.replaceChildren(...fresh.children);
    Object.assign(pane.dataset, { ...fresh.dataset, isBehind: "" });
    open(pane);
    if (pane.hasAttribute("data-matches")) pane.scrollTop = top;
  }
}

function append(pane, fresh) {
  const [last, first] = [linesOf(pane).lastElementChild, linesOf(fresh).firstElementChild];
  if (last && first && last.id === first.id) {
    // The last line may have grown. One that is selected is left alone, and read again with the next request.
    if (last.textContent === first.textContent) first.remove();
    else if (hasSelection(last)) return;
    else last.remove();
  }
  linesOf(pane).className = linesOf(fresh).className;
  linesOf(pane).append(...linesOf(fresh).children);
  pane.querySelector(".later").replaceWith(fresh.querySelector(".later"));
  pane.dataset.cursor = fresh.dataset.cursor;
}

function prepend(pane, fresh) {
  const first = linesOf(pane).firstElementChild;
  const top = first.getBoundingClientRect().top;
  linesOf(pane).prepend(...linesOf(fresh).children);
  pane.querySelector(".earlier").replaceWith(fresh.querySelector(".earlier"));
  pane.scrollTop += first.getBoundingClientRect().top - top;
}

// Lets the pane end at the bottom of the first screen, so that the end of the log is in sight without scrolling.
function fit(pane) {
  const above = pane.getBoundingClientRect().top + scrollY;
  const below = (pane.nextElementSibling?.offsetHeight ?? 0) + document.getElementById("age").offsetHeight + 12;
  const wasAtEnd = isAtEnd(pane);
  pane.style.maxHeight = `${Math.max(LEAST_HEIGHT, innerHeight - above - below)}px`;
  if (wasAtEnd) pane.scrollTop = pane.scrollHeight;
}

function open(pane) {
  fit(pane);
  pane.scrollTop = pane.hasAttribute("data-matches") ? 0 : pane.scrollHeight;
  const target = document.getElementById(`L${pane.dataset.target}`);
  if (target && target.offsetTop < pane.scrollTop) pane.scrollTop = target.offsetTop - pane.clientHeight / 3;
}

export function start(load) {
  document.addEventListener("click", async (event) => {
    const link = event.target.closest(".pane .earlier a, .pane .later a");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const [pane, isEarlier] = [paneIn(document), link.parentElement.matches(".earlier")];
    const fresh = paneIn((await load(link.href)) ?? document.createElement("div"));
    if (!fresh || !link.isConnected) return;
    (isEarlier ? prepend : append)(pane, fresh);
    pane.dataset.isBehind = "";
    pane.focus({ preventScroll: true });
  });
  document.addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });
  addEventListener("resize", () => paneIn(document) && fit(paneIn(document)));
  const pane = paneIn(document);
  if (pane) {
    open(pane);
    if (!document.querySelector(".question:not([data-closed])")) pane.closest("section").scrollIntoView({ block: "nearest" });
  }
}
