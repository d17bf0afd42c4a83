// Keeps the page up to date, by asking the server for it again and again.

import * as age from "./age.js";
import { isSending } from "./forms.js";
import * as log from "./log.js";
import { morph } from "./morph.js";

const HIDDEN_EVERY = 20000; // Milliseconds. A hidden tab still has its title to keep.

const main = document.querySelector("main");
const isProblem = Boolean(document.getElementById("problem"));
let latest = 0;

// Returns the page at an address, or null after saying in the bar why it cannot be had.
async function load(address, headers = {}) {
  const questions = [...main.querySelectorAll("[data-question]")].map((card) => card.dataset.question);
  try {
    const options = { headers: { ...headers, "X-Karr-Questions": `0,${questions}` }, signal: AbortSignal.timeout(15000) };
    const response = await fetch(address, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const isOurs = Boolean(page.querySelector("main#main"));
    if (isOurs && (response.ok || isProblem)) return page;
    if (isOurs) age.cutOff(`The server now says: ${page.querySelector("main .text")?.textContent}`);
    else if (response.headers.get("X-Karr-Needs")) age.cutOff("This page needs the new link, which the server has printed at its start.");
    else age.cutOff(response.status < 500 ? "Reload the page to log in again." : "The server does not answer.");
  } catch {
    age.cutOff("The server does not answer.");
  }
  return null;
}

async function refresh(options) {
  const [address, headers, number] = [new URL(location.href), {}, ++latest];
  log.prepare(address, headers);
  const page = await load(address, headers);
  if (!page || number !== latest || isSending()) return;
  if (isProblem && !page.getElementById("problem")) return location.reload();
  const pane = page.querySelector(".pane");
  document.title = page.title;
  morph(main, page.querySelector("main"), options);
  log.merge(pane);
  age.takeFrom(page.getElementById("age"));
}

async function keepFresh() {
  for (let last = Date.now(); Number(main.dataset.refresh); ) {
    await new Promise((done) => setTimeout(done, main.dataset.refresh * 1000));
    if (document.hidden && Date.now() - last < HIDDEN_EVERY) continue;
    await refresh().catch(reportError);
    last = Date.now();
  }
}

document.addEventListener("visibilitychange", () => document.hidden || !Number(main.dataset.refresh) || refresh());
document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.hasAttribute("data-as-you-type")) return;
  const list = form.closest("section");
  list.style.minHeight = `${Math.min(list.offsetHeight, innerHeight)}px`; // A shorter page would move the field.
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
  refresh({ reorder: true });
});
// After a refused form, a reload must not send that form again.
if (document.documentElement.dataset.method === "POST" && !isProblem) history.replaceState(null, "", location.href);
log.start(load);
keepFresh();
