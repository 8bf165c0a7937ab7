// The page's state is one or two scenarios, and which of them the form shows.

import { putInAddress, scenariosInAddress } from "./address.js";
import * as form from "./form.js";
import * as results from "./results.js";
import { ask, downloadLauncher, downloadPlan } from "./server.js";

const TYPING_PAUSE_MS = 250;
const TOAST_MS = 5000;
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

let scenarios, side, pause, toastTimer;

function update({ isTyping = false, isStep = false } = {}) {
  scenarios[side] = form.read();
  results.markStale();
  clearTimeout(pause);
  const plan = () => {
    putInAddress(scenarios, isStep);
    results.show(scenarios, side);
  };
  if (isTyping) pause = setTimeout(plan, TYPING_PAUSE_MS);
  else plan();
}

function edit(newScenarios, newSide, isStep) {
  [scenarios, side] = [newScenarios, newSide];
  byId("compare").ariaPressed = scenarios.length > 1;
  byId("sides").hidden = scenarios.length === 1;
  byId("upload-error").textContent = "";
  all("[name=side]")[side].checked = true;
  form.write(scenarios[side]);
  update({ isStep });
}

const startFrom = (inputs) => edit(scenarios.with(side, inputs), side, true);

function followAddress() {
  const linked = scenariosInAddress();
  const opening = JSON.parse(all("[data-opening]")[0].dataset.preset);
  edit(linked.length ? linked : [opening], 0, false);
}

async function upload(file) {
  try {
    const enough = file.slice(0, Number(byId("file").dataset.maxBytes) + 1); // to be refused
    const { model, inputs } = await ask(`page/upload?name=${encodeURIComponent(file.name)}`, enough);
    if (model) form.useConfig(model);
    startFrom(inputs ?? form.read());
  } catch (error) {
    byId("upload-error").textContent = error.message;
  }
}

function toast(text, stays = false) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  if (!stays) toastTimer = setTimeout(() => toast("", true), TOAST_MS);
}

async function copy(what) {
  const text = what === "link" ? location.href : results.command;
  if (!text) return toast("There is no answer to make a command of.");
  try {
    await navigator.clipboard.writeText(text);
    toast(`Copied the ${what}.`);
  } catch {
    prompt(`Copy the ${what}:`, text); // the clipboard is closed to pages from another machine
  }
}

async function save(download, kind) {
  toast("Preparing the file…", true);
  try {
    const sentences = await download(kind, scenarios[side]);
    toast(sentences.join("\n"), sentences.length > 1);
  } catch (error) {
    toast(error.message, true);
  }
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

document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if (data.preset) startFrom(JSON.parse(data.preset));
  if (data.copy) copy(data.copy);
  if (data.download) save(downloadPlan, data.download);
  if (data.export) save(downloadLauncher, data.export);
  closeMenus(target.closest("summary")?.parentElement);
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  closeMenus();
  toast("");
});
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  upload(event.dataTransfer.files[0]);
});

byId("compare").onclick = () => {
  const kept = scenarios[side];
  if (scenarios.length > 1) edit([kept], 0, true);
  else edit([kept, { ...kept }], 1, true);
};
byId("sides").onchange = ({ target }) => edit(scenarios, Number(target.value), false);
byId("upload").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => upload(target.files[0]).then(() => (target.value = ""));
byId("theme").onclick = switchTheme;
byId("toast").onclick = () => toast("");
byId("brief").onclick = () => byId("result").scrollIntoView();

// Once the answer has scrolled away, its first figures stay in sight.
new IntersectionObserver(([{ isIntersecting }]) => (byId("brief").hidden = isIntersecting), {
  rootMargin: "-160px 0px 0px",
}).observe(byId("result"));

form.onChange((isTyping) => update({ isTyping, isStep: !isTyping }));
addEventListener("popstate", followAddress);
followAddress();
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
