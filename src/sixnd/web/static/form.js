// The form draws a state and reports what the user types. It remembers nothing of its own.

import { all, byId } from "./dom.js";
import { asked, JOBS, solvedBy } from "./state.js";

export const fields = new Map(all(".field").map((field) => [field.dataset.name, field]));
const homes = new Map([...fields.values()].map((field) => [field, field.parentElement]));
const controlOf = (name) => fields.get(name)?.querySelector("[name]");
let arrangedFor;

export const labelOf = (name) => controlOf(name)?.labels[0].textContent;
export const isReachable = (name) => fields.has(name) && !controlOf(name).disabled;

export function draw({ job, sides, side }) {
  const { solve, typed } = sides[side];
  const solved = solvedBy(job, sides[side]);
  if (job !== arrangedFor) arrange(job);
  for (const [name, field] of fields) {
    const isSolved = solved.includes(name);
    const control = controlOf(name);
    set(control, isSolved ? "" : (typed[name] ?? ""));
    control.disabled = isSolved;
    field.classList.toggle("solved", isSolved);
    field.classList.toggle("typed", name in typed && !isSolved);
  }
  const isBySize = !typed.model || solved.includes("model");
  const shown = {
    model: !solved.includes("model"),
    params: isBySize || typed.params,
    active_params: !solved.includes("model") && (isBySize || typed.active_params),
  };
  for (const name in shown) fields.get(name).classList.toggle("absent", !shown[name] && !JOBS[job].takes_files);

  for (const radio of all("[name=question]")) radio.checked = radio.value === solve;
  for (const radio of all("[name=side]")) radio.checked = Number(radio.value) === side;
  byId("sides").hidden = sides.length === 1;
  for (const fold of all("#more, #more details")) {
    const labels = all(".typed", fold).map((field) => labelOf(field.dataset.name));
    fold.querySelector(".count").textContent = labels.join(", ");
    fold.classList.toggle("foreign", fold.dataset.jobs?.split(" ").includes(job) === false && !labels.length);
  }
  const inputs = sorted(asked(job, sides[side]));
  for (const preset of all("[data-preset]")) {
    preset.ariaPressed = sorted({ ...JOBS[job].implied, ...JOBS[job].presets[preset.dataset.preset] }) === inputs;
  }
}

const sorted = (inputs) => JSON.stringify(Object.entries(inputs).sort());

function arrange(job) {
  arrangedFor = job;
  for (const [field, home] of homes) home.append(field);
  byId("in-view").append(...JOBS[job].in_view.map((name) => fields.get(name)));
  controlOf("model").options[0].text = JOBS[job].takes_files ? "As the files say" : "By size, with a usual shape";
}

// A link may hold what no menu lists, such as a model's shape, or "h100" for "h100-sxm".
function set(control, text) {
  if (control.value.trim() === text) return;
  control.querySelector(".added")?.remove();
  if (control.options && ![...control.options].some((option) => option.value === text)) {
    control.appendChild(new Option(text.startsWith("{") ? "Your model" : text, text)).className = "added";
  }
  control.value = text;
}

// Where nothing is typed, show in grey what the plan took; with no plan, only the defaults.
export function showUsed(used) {
  for (const name of fields.keys()) {
    const control = controlOf(name);
    const grey = used?.[name] ?? (JOBS[arrangedFor].takes_files ? "" : control.dataset.default);
    if (!control.options) control.placeholder = grey;
    else if (name !== "model") control.options[0].text = grey && !control.value ? `auto (${grey})` : name === "machine" ? "none" : "auto";
  }
}

// Marks the input at fault, and gives the place for the reason.
export function blame(name) {
  for (const [each, field] of fields) {
    controlOf(each).ariaInvalid = each === name && isReachable(name) ? "true" : null;
    field.querySelector(".error").replaceChildren();
  }
  if (!isReachable(name)) return null;
  unfold(name);
  return fields.get(name).querySelector(".error");
}

export function goTo(name) {
  if (fields.get(name).matches(".absent")) name = "model";
  if (fields.get(name).hidden) byId("find").form.dispatchEvent(new Event("clear-search"));
  unfold(name);
  controlOf(name).focus({ preventScroll: true });
  fields.get(name).scrollIntoView({ block: "center" });
}

function unfold(name) {
  const group = fields.get(name).closest(".group");
  if (group) group.open = byId("more").open = true;
}
