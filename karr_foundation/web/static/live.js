// Keeps the page up to date. It changes only the nodes that differ, so that the scroll position,
// the focus, open sections and half-typed text all stay as they are.
"use strict";

function updateAttributes(old, fresh) {
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh) && !old.matches("textarea, select, input:not([type=hidden])")) {
    const followsEnd = old.matches("pre") && old.scrollTop > 0 && old.scrollTop + old.clientHeight >= old.scrollHeight - 4;
    updateAttributes(old, fresh);
    updateChildren(old, fresh);
    if (followsEnd) old.scrollTop = old.scrollHeight;
  }
}

// A node with an id only ever becomes the node of that id. So a button never turns into another
// question's under somebody's finger, and a note never moves to another question.
function updateChildren(parent, freshParent) {
  const wanted = new Set([...freshParent.children].map((child) => child.id));
  for (const child of [...parent.children]) {
    if (child.id && !wanted.has(child.id)) child.remove();
  }
  const byId = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = parent.firstChild;
  for (const fresh of [...freshParent.childNodes]) {
    const old = fresh.id ? byId.get(fresh.id) : next && !next.id && next.nodeName === fresh.nodeName ? next : null;
    if (!old) {
      parent.insertBefore(fresh, next);
      continue;
    }
    while (next && next !== old && !next.id) next = removed(next);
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

async function refresh() {
  let page = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The notice below says so, and the next round tries again.
  }
  const main = page?.querySelector("main");
  document.getElementById("offline").hidden = Boolean(main);
  if (main) {
    document.title = page.title;
    update(document.querySelector("main"), main);
  }
}

async function keepFresh(seconds) {
  for (let round = 1; ; round++) {
    await new Promise((done) => setTimeout(done, seconds * 1000));
    if (!document.hidden || round % 8 === 0) await refresh(); // A hidden tab still has its title to keep.
  }
}

if (Number(document.body.dataset.refresh)) keepFresh(Number(document.body.dataset.refresh));
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
