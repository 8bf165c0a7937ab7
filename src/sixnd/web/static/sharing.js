// Links, commands and downloads. Each is made from the state, and so is never out of date.

import { element, escaped } from "./dom.js";
import { toast, toastFailure } from "./messages.js";
import { pairOf, requestOf } from "./results.js";
import { post } from "./server.js";
import { asked, JOBS } from "./state.js";

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

export function commandOf({ job, sides, side }, files) {
  const flags = Object.entries(asked(job, sides[side])).flatMap(([name, text]) => [`--${name.replaceAll("_", "-")}`, text]);
  return ["sixnd", JOBS[job].takes_files ? job : "plan", ...Object.keys(files), ...flags].map(quoted).join(" ");
}

export async function copy(what, text) {
  try {
    await navigator.clipboard.writeText(text);
    toast(`Copied the ${what}.`);
  } catch {
    prompt(`Copy the ${what}:`, text); // the clipboard is closed to pages from another machine
  }
}

export async function download(what, state) {
  toast("Preparing the file…", { stays: true });
  const request = what.startsWith("comparison") ? pairOf(state) : requestOf(state.job, state.sides[state.side]);
  try {
    const { name, base64, notes } = await post(`page/download/${what}`, request);
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    element("a", { download: name, href }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast([`Saved ${escaped(name)}.`, ...notes].join("\n"), { stays: notes.length > 0 });
  } catch (failed) {
    toastFailure(failed, () => download(what, state));
  }
}
