// Keeps the bar that says how old the view is. It counts on by itself, so it is right whatever has stopped answering.

const STILL_PAGE_OLD_AFTER = 120; // Seconds, for a page that never refreshes.
const UNITS = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];

const [bar, words, why] = ["age", "age-words", "age-why"].map((id) => document.getElementById(id));
let fetchedAt, wasOld, isCutOff;

// Takes over the bar of a page that has just come.
export function takeFrom(fresh) {
  fetchedAt = fresh.dataset.age === "" ? null : Date.now() - fresh.dataset.age * 1000;
  [wasOld, isCutOff] = [fresh.classList.contains("old"), false];
  if (fetchedAt === null) words.textContent = fresh.querySelector("#age-words").textContent;
  say(fresh.querySelector("#age-why").textContent);
}

// Says why the page is no longer kept up to date.
export function cutOff(reason) {
  isCutOff = true;
  say(reason);
}

function say(reason) {
  if (why.textContent !== reason) why.textContent = reason;
  show();
}

function show() {
  const age = Math.max(0, (Date.now() - fetchedAt) / 1000);
  const oldAfter = Number(document.querySelector("main").dataset.refresh) ? bar.dataset.oldAfter : STILL_PAGE_OLD_AFTER;
  const isOld = bar.classList.toggle("old", wasOld || isCutOff || age > oldAfter);
  if (fetchedAt !== null) words.textContent = isOld ? `This view is ${span(age)} old.` : `Updated ${span(age)} ago`;
}

function span(seconds) {
  const index = UNITS.findIndex(([size]) => seconds >= size);
  if (index < 0) return "<1s";
  const [[size, unit], smaller] = [UNITS[index], UNITS[index + 1]];
  const rest = smaller && Math.floor((seconds % size) / smaller[0]);
  return `${Math.floor(seconds / size)}${unit}${rest ? rest + smaller[1] : ""}`;
}

takeFrom(bar);
setInterval(show, 1000);
