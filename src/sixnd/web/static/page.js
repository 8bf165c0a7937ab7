// Every event makes a new state. The address, the form and the results then follow it.

import { all, button, byId } from "./dom.js";
import * as files from "./files.js";
import * as form from "./form.js";
import { toast, toastFailure } from "./messages.js";
import * as results from "./results.js";
import { clearSearch } from "./search.js";
import { post } from "./server.js";
import { commandOf, copy, download } from "./sharing.js";
import { asked, chosen, jobOf, JOBS, readAddress, retyped, sideOf, solvedBy, writeAddress } from "./state.js";

const TYPING_PAUSE_MS = 250;
const ONE_EDIT_MS = 2000;
const UPLOAD_BYTES = 10 ** 6; // enough to tell what a file is

let state = null; // on the opening page
const leftAt = {}; // each job's last state
let offers = {}; // an earlier question's answers, which become inputs only on a click
let lastKey = {};
let pause;

const current = () => state.sides[state.side];

function go(next, { isStep = true, isTyping = false } = {}) {
  if (next?.job !== state?.job) enter(next?.job);
  state = next;
  clearTimeout(pause);
  if (!state) return;
  leftAt[state.job] = state;
  writeAddress(state, isStep);
  form.draw(state);
  files.draw(state.job, () => go(state));
  drawOffers();
  byId("compare").ariaPressed = state.sides.length > 1;
  byId("compared").hidden = state.sides.length === 1;
  results.markStale();
  pause = setTimeout(() => results.show(state, files.filesOf(state.job)), isTyping ? TYPING_PAUSE_MS : 0);
}

function enter(job) {
  for (const part of all("[data-for]")) part.hidden = !part.dataset.for.split(" ").includes(job ?? "start");
  for (const tab of all("nav [data-job]")) tab.ariaCurrent = tab.dataset.job === job ? "page" : null;
  offers = {};
  clearSearch();
  results.clear();
}

const edit = (side, how) => go({ ...state, sides: state.sides.with(state.side, side) }, how);

function start(job, typed) {
  offers = {};
  if (job === state?.job) edit(sideOf(job, typed));
  else go({ job, sides: [sideOf(job, typed)], side: 0 });
}

function choose(job) {
  if (leftAt[job]) go(leftAt[job]);
  else start(job, Object.values(JOBS[job].presets)[0] ?? {});
}

function followAddress() {
  const [linked, ignored] = readAddress();
  [offers, lastKey] = [{}, {}];
  if (!linked) enter();
  go(linked, { isStep: false });
  byId("notice").textContent = ignored.length ? `Left out of the link, since the page has no such input: ${ignored.join(", ")}.` : "";
}

// Back undoes a run of letters typed into one field, or a run of deletions, as one step.
function type(name, text) {
  const before = current().typed[name] ?? "";
  const isDeleting = before.startsWith(text) && before !== text;
  const continues = isDeleting ? lastKey.isDeleting : text.startsWith(before);
  const isStep = !(continues && lastKey.state === state && lastKey.name === name && Date.now() - lastKey.time < ONE_EDIT_MS);
  edit(retyped(current(), { [name]: text }), { isStep, isTyping: true });
  lastKey = { state, name, isDeleting, time: Date.now() };
}

// "By size" starts from the last model's sizes.
async function chooseModel(model) {
  const last = current().typed.model;
  edit(chosen(current(), { model }));
  if (model || !last || JOBS[state.job].takes_files) return;
  const asking = state;
  const sizes = await post("page/sizes", { model: last }).catch(() => ({}));
  if (state === asking) edit(retyped(current(), sizes), { isStep: false });
}

function ask(solve) {
  for (const name of solvedBy(state.job, current())) {
    if (["params", "tokens", "gpus", "days"].includes(name) && results.lastUsed[name]) offers[name] = results.lastUsed[name];
  }
  edit({ ...current(), solve });
}

// Advice may give what the question would solve, and then changes the question too.
function advise(changes) {
  const side = chosen(current(), changes);
  const isSolved = solvedBy(state.job, side).some((name) => name in changes);
  edit(isSolved ? { ...side, solve: sideOf(state.job, { ...asked(state.job, side), ...changes }).solve } : side);
}

function drawOffers() {
  const { typed } = current();
  const isOpen = ([name]) => form.isReachable(name) && !typed[name] && !(name === "params" && typed.model);
  const open = Object.entries(offers).filter(isOpen);
  const take = () => edit(retyped(current(), Object.fromEntries(open)));
  const values = open.map(([name, text]) => `${form.labelOf(name)} ${text}`).join(", ");
  byId("offers").replaceChildren(...(open.length ? [`The last answer had ${values}. `, button("Use that", take, "action")] : []));
}

// A model's config or a saved plan fills the form. Anything else is checked or tracked.
async function take(dropped) {
  if (!dropped.length) return;
  const kindOf = (file) => post(`page/upload?name=${encodeURIComponent(file.name)}`, file.slice(0, UPLOAD_BYTES));
  const own = JOBS[state?.job]?.takes_files && state.job;
  try {
    // On their own pages, a check and a track say themselves what is wrong with a file.
    const kinds = await Promise.all(dropped.map((file) => (own ? kindOf(file).catch(() => ({})) : kindOf(file))));
    const first = (key) => kinds.find((kind) => kind[key])?.[key];
    const job = kinds.some((kind) => kind.job === "track") ? "track" : own || first("job");
    if (!job && first("inputs")) return start(jobOf(first("inputs")), first("inputs"));
    const isModel = (_, number) => job !== "check" && kinds[number].model;
    if (job) await files.add(job, dropped.filter((...each) => !isModel(...each)), job !== own);
    if (job) choose(job);
    if (dropped.some(isModel)) useModel(first("model"));
  } catch (failed) {
    toastFailure(failed, () => take(dropped));
  }
}

// A log's last line counts only if it has ended.
const asFiles = (text) => (text.trim() ? [new File([text.trimEnd(), "\n"], "pasted")] : []);

function useModel(model) {
  if (!state) choose("finetune");
  const side = chosen(current(), { model });
  edit(solvedBy(state.job, side).includes("model") ? sideOf(state.job, side.typed) : side);
  toast("Read the model's shape. Nothing else of the file is kept.");
}

function closeMenus(except) {
  for (const menu of all(".menu[open]").filter((each) => each !== except)) {
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus();
    menu.open = false;
  }
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  localStorage.setItem("theme", root.dataset.theme);
  Charts.refresh();
}

byId("form").onsubmit = (event) => event.preventDefault();
byId("form").oninput = ({ target }) => {
  const { name, value } = target;
  if (name === "question") ask(value);
  else if (name === "side") (offers = {}), go({ ...state, side: Number(value) }, { isStep: false });
  else if (name === "model") chooseModel(value);
  else if (target.options) edit(chosen(current(), { [name]: value }));
  else if (form.fields.has(name)) type(name, value);
};
addEventListener("advice", ({ detail }) => advise(detail));

document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if (data.job) choose(data.job);
  if (data.preset) start(state.job, JOBS[state.job].presets[data.preset]);
  if (data.plan) start(jobOf(JSON.parse(data.plan)), JSON.parse(data.plan));
  if (data.changes) advise(JSON.parse(data.changes)), byId("result").scrollIntoView({ block: "nearest" });
  if (data.copy) copy(data.copy, data.copy === "link" ? location.href : commandOf(state, files.filesOf(state.job)));
  if (data.download) download(data.download, state);
  if ("browse" in data) byId("file").click();
  closeMenus(target.closest("summary")?.parentElement);
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && (closeMenus(), toast()));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  take([...event.dataTransfer.files]);
});
document.addEventListener("paste", (event) => {
  const { files: pasted } = event.clipboardData;
  const text = event.clipboardData.getData("text");
  if (event.target.closest?.("input") || !(pasted.length || text.trim())) return;
  event.preventDefault();
  take(pasted.length ? [...pasted] : asFiles(text));
});
for (const box of all("textarea")) box.onchange = () => take(asFiles(box.value)).then(() => (box.value = ""));

byId("compare").onclick = () => {
  const sides = state.sides.length > 1 ? [current()] : [current(), current()];
  go({ ...state, sides, side: sides.length - 1 });
};
byId("file").onchange = ({ target }) => take([...target.files]).then(() => (target.value = ""));
byId("theme").onclick = switchTheme;

addEventListener("popstate", followAddress);
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
followAddress();
