// Shows that a form is being sent, and takes no second tap meanwhile.

const GIVE_UP_AFTER = 60000; // Milliseconds. The reader may have stopped the request.

let busy = null;

export function isSending() {
  return busy !== null;
}

function release() {
  busy?.removeAttribute("aria-busy");
  busy = null;
}

document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  if (busy) return event.preventDefault();
  busy = event.submitter ?? event.target.querySelector("button");
  busy.setAttribute("aria-busy", "true");
  setTimeout(release, GIVE_UP_AFTER);
});
addEventListener("pageshow", release);

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
