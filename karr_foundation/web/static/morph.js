// Turns the page into a fresh copy of it, by changing only the nodes that differ. So the focus, a selection, open
// sections and half-typed text all stay. Three attributes ask for more:
//   data-keep    The element stays although the fresh page lacks it. Unless the value is "as-is", it is marked as gone.
//   data-steady  The element's children keep their order.
//   data-own     Another script keeps the element up to date.

const UNTOUCHABLE_FOR = 700; // Milliseconds for which a button that has moved takes no tap.
const READERS_OWN = ["open", "style"];

export function morph(main, fresh, { reorder = false } = {}) {
  if (!reorder) keepOrder(main, fresh);
  keepWhatHasGone(main, fresh);
  const buttons = new Map([...main.querySelectorAll("button, .button")].map((button) => [button, button.getBoundingClientRect()]));
  const anchor = anchorIn(main);
  const top = anchor?.getBoundingClientRect().top;
  update(main, fresh);
  if (anchor?.isConnected && anchor.offsetParent) scrollBy(0, anchor.getBoundingClientRect().top - top);
  for (const button of main.querySelectorAll("button, .button")) {
    const [before, now] = [buttons.get(button), button.getBoundingClientRect()];
    if (!before || Math.abs(before.top - now.top) + Math.abs(before.left - now.left) > 8) {
      button.style.pointerEvents = "none";
      setTimeout(() => (button.style.pointerEvents = ""), UNTOUCHABLE_FOR);
    }
  }
}

// Returns the element that the reader is most likely looking at, which then keeps its place on the screen.
function anchorIn(main) {
  const isInSight = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  if (document.activeElement !== main && main.contains(document.activeElement) && isInSight(document.activeElement)) return document.activeElement;
  const candidates = scrollY ? ".question, .pane, li[id], tr[id], h2" : ".question";
  return [...main.querySelectorAll(candidates)].find(isInSight);
}

function twinIn(fresh, element) {
  return idOf(element) ? fresh.ownerDocument.getElementById(idOf(element)) : null;
}

function keepOrder(main, fresh) {
  for (const list of main.querySelectorAll("[data-steady]")) {
    twinIn(fresh, list)?.prepend(...[...list.children].map((child) => twinIn(fresh, child)).filter(Boolean));
  }
}

function keepWhatHasGone(main, fresh) {
  for (const old of main.querySelectorAll("[data-keep]")) {
    const [twin, parent] = [twinIn(fresh, old), twinIn(fresh, old.parentElement)];
    const isGone = !twin && parent && old.dataset.keep !== "as-is";
    if (isGone || (twin?.hasAttribute("data-closed") && !old.hasAttribute("data-closed"))) {
      old.style.height ||= `${old.getBoundingClientRect().height}px`;
    }
    if (twin && !twin.hasAttribute("data-closed")) old.style.height = "";
    if (twin || !parent) continue;
    const copy = fresh.ownerDocument.importNode(old, true);
    for (const element of [copy, ...copy.querySelectorAll("[style]")]) element.removeAttribute("style");
    if (isGone) copy.classList.add("gone");
    parent.insertBefore(copy, parent.children[[...old.parentElement.children].indexOf(old)] ?? null);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.matches("textarea, select, input:not([type=hidden]), [data-own]") && !old.isEqualNode(fresh)) {
    updateAttributes(old, fresh);
    updateChildren(old, fresh);
  }
}

function updateAttributes(old, fresh) {
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !READERS_OWN.includes(name)) old.removeAttribute(name);
  }
}

// A node with an id only ever becomes the node of that id. So a button never turns into another
// question's under somebody's finger, and a note never moves to another question.
function updateChildren(parent, freshParent) {
  const wanted = new Set([...freshParent.children].map((child) => idOf(child)));
  for (const child of [...parent.children]) {
    if (idOf(child) && !wanted.has(idOf(child))) child.remove();
  }
  const byId = new Map([...parent.children].filter((child) => idOf(child)).map((child) => [idOf(child), child]));
  let next = parent.firstChild;
  for (const fresh of [...freshParent.childNodes]) {
    const old = idOf(fresh) ? byId.get(idOf(fresh)) : next && !idOf(next) && next.nodeName === fresh.nodeName ? next : null;
    if (!old) {
      parent.insertBefore(fresh, next);
      continue;
    }
    while (next && next !== old && !idOf(next)) next = removed(next);
    if (next === old) next = old.nextSibling;
    else parent.insertBefore(old, next);
    update(old, fresh);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// In a form, the property `id` would be the field of that name.
function idOf(node) {
  return node.getAttribute?.("id");
}
