// The configs to check and the logs to track. They stay in this tab, and out of the address.

import { button, byId, element } from "./dom.js";
import { failure } from "./server.js";

const MAX_BYTES = Number(byId("file").dataset.maxBytes);
const kept = JSON.parse(sessionStorage.getItem("files") ?? "{}"); // by job, then by name

export const filesOf = (job) => kept[job] ?? {};

export async function add(job, files, anew) {
  const tooLarge = files.find((file) => file.size > MAX_BYTES);
  if (tooLarge) throw failure(`${tooLarge.name} is larger than the limit of ${MAX_BYTES / 1e6} MB. Compress it with gzip.`);
  const entries = await Promise.all(files.map(async (file) => [file.name, { base64: await base64Of(file) }]));
  keep(job, { ...(anew ? {} : filesOf(job)), ...Object.fromEntries(entries) });
}

function base64Of(file) {
  return new Promise((done, fail) => {
    const reader = new FileReader();
    reader.onload = () => done(reader.result.split(",")[1] ?? "");
    reader.onerror = () => fail(failure(`${file.name} cannot be read. Is it a folder?`));
    reader.readAsDataURL(file);
  });
}

function keep(job, files) {
  kept[job] = files;
  try {
    sessionStorage.setItem("files", JSON.stringify(kept));
  } catch {
    sessionStorage.removeItem("files"); // more than a browser keeps: a reload asks for them again
  }
}

export function draw(job, changed) {
  const items = Object.keys(filesOf(job)).map((name) => {
    const { [name]: _, ...others } = filesOf(job);
    const remove = button("×", () => (keep(job, others), changed()), "remove");
    const item = element("li");
    item.append(element("span", { textContent: name }), Object.assign(remove, { ariaLabel: `Remove ${name}` }));
    return item;
  });
  byId("file-list").replaceChildren(...items);
}
