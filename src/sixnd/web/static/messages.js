// Text from the server, in which each input that is named leads to its field.

import { all, button, byId } from "./dom.js";
import { goTo, isReachable } from "./form.js";

const TOAST_MS = 5000;
let toastTimer;

// With `retry`, a button offers it.
export function say(place, html, retry) {
  place.innerHTML = html ?? "";
  linkInputs(place);
  if (retry) place.append(" ", button("Try again", retry, "action"));
}

export function linkInputs(place) {
  for (const span of all("span[data-changes]", place)) {
    const pick = button(span.textContent, null);
    span.replaceWith(Object.assign(pick, { title: "Plan on this" }));
    pick.dataset.changes = span.dataset.changes;
  }
  for (const span of all("span[data-input]", place)) {
    const side = span.closest("[data-side]")?.dataset.side; // the form shows one side only
    const follow = (!side || all("[name=side]")[side].checked) && wayTo(span.dataset);
    if (follow) span.replaceWith(button(span.textContent, follow));
  }
}

// An input that is named with a value is advice, which a click takes.
function wayTo({ input, value }) {
  if (input === "show") {
    const chapter = all("[data-subjects]:not([hidden])").find((each) => each.dataset.subjects.split(" ").includes(value));
    return chapter && (() => ((chapter.open = true), chapter.scrollIntoView()));
  }
  if (!isReachable(input)) return null;
  return () => {
    if (value) dispatchEvent(new CustomEvent("advice", { detail: { [input]: value } }));
    goTo(input);
  };
}

export function toast(html, { stays = false, retry } = {}) {
  say(byId("toast"), html, retry);
  clearTimeout(toastTimer);
  if (html && !stays) toastTimer = setTimeout(toast, TOAST_MS);
}

export const toastFailure = ({ error, isPassing }, retry) => toast(error, { stays: true, retry: isPassing && retry });

byId("toast").addEventListener("click", () => toast(), { capture: true });
