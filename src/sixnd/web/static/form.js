// The form: a scenario in, a scenario out. A scenario maps the names of inputs to what was typed.

const form = document.getElementById("form");

const SIZE = ["params", "active_params"];
const FOR_BUDGET = "model tokens gpus";
const more = document.getElementById("more");
const controls = new Map(
  [...form.querySelectorAll(".field [name]")].map((control) => [control.name, control]),
);
const questions = [...form.querySelectorAll("[name=question]")];
const [model, gpus, budget] = ["model", "gpus", "budget"].map((name) => controls.get(name));
let used = {};
let setAside = {}; // what was typed in the fields that are now solved
let inheritedGpus; // a count that an earlier answer left in its field
let strangers = {}; // inputs of a link that no field can hold; the server judges them

model.options[0].text = "By size, with a usual shape";

const fieldOf = (name) => controls.get(name).closest(".field");
const question = () => questions.find((radio) => radio.checked)?.value.split(" ") ?? [];
const tick = (leftOut) => (questions.find((radio) => radio.value === leftOut).checked = true);

export const labelOf = (name) => controls.get(name)?.labels[0].textContent;

// A menu's default is left out, except the GPU: a plan remarks on one that nobody chose.
export function read() {
  const typed = [...controls.values()]
    .filter((control) => !control.disabled && control.value.trim())
    .filter((control) => control.value !== control.dataset.default || control.name === "gpu")
    .map((control) => [control.name, control.value.trim()]);
  return { ...Object.fromEntries(typed), ...strangers };
}

export function write(inputs) {
  for (const name of controls.keys()) set(name, inputs[name]);
  const isStranger = ([name, value]) => value && !controls.get(name)?.value;
  strangers = Object.fromEntries(Object.entries(inputs).filter(isStranger));
  setAside = {};
  tick(leftOutOf(inputs));
  arrange();
}

export function useConfig(config) {
  if (question().includes("model")) ask("gpus");
  set("model", config);
  followModel();
  arrange();
}

function set(name, value) {
  const control = controls.get(name);
  control.querySelector(".added")?.remove();
  if (value && control.options && ![...control.options].some((each) => each.value === value)) {
    const label = value.startsWith("{") ? nameOfConfig(value) : value;
    control.appendChild(new Option(label, value)).className = "added";
  }
  control.value = value || control.dataset.default || "";
}

// The last part of its path only: the folders are private, and long.
function nameOfConfig(config) {
  const name = config.match(/"_name_or_path":\s*"(?:[^"]*(?:\/|\\\\))?([^"/\\]+)\/?"/)?.[1];
  return name && name !== "." ? name : "Your config.json";
}

function followModel() {
  set("params", model.value ? "" : used.params);
  set("active_params", "");
}

function leftOutOf(inputs) {
  const hasModel = inputs.model || inputs.layers || inputs.params || inputs.flops;
  if (!hasModel && ((inputs.gpus && inputs.days) || inputs.budget)) {
    if (inputs.tokens) return "model";
    return inputs.gpus ? "model tokens" : FOR_BUDGET;
  }
  if (inputs.budget && !(inputs.tokens || inputs.flops || inputs.tokens_per_param)) return "tokens";
  if (!inputs.gpus) return "gpus";
  if (!inputs.days) return "days";
  return inputs.tokens || inputs.flops ? "" : "tokens";
}

// What is no longer solved gets back what was typed in it, or else keeps its answer.
function ask(leftOut) {
  tick(leftOut);
  for (const { dataset: { name } } of form.querySelectorAll(".solved")) {
    if (name !== "params" || !model.value) set(name, setAside[name] || used[name]);
    if (name === "gpus" && !setAside.gpus) inheritedGpus = gpus.value;
  }
  if (leftOut === FOR_BUDGET && !budget.value) set("budget", used.rental_usd);
}

// Where the work is solved, a budget chooses the cluster, unless the user has typed one.
function freeInheritedGpus() {
  const isWorkSolved = question().some((name) => ["model", "tokens"].includes(name));
  if (isWorkSolved && budget.value && gpus.value === inheritedGpus) gpus.value = "";
}

function arrange() {
  const solved = question();
  const isModelSolved = solved.includes("model");
  for (const name of ["model", "tokens", "gpus", "days", ...SIZE]) {
    const control = controls.get(name);
    const isSolved = name === "params" ? isModelSolved : name !== "model" && solved.includes(name);
    const isHidden = isModelSolved
      ? ["model", "active_params"].includes(name)
      : SIZE.includes(name) && model.value && !control.value;
    const typed = control === gpus && gpus.value === inheritedGpus ? "" : control.value;
    if (isSolved && !fieldOf(name).matches(".solved")) setAside[name] = typed;
    if (isSolved) control.value = "";
    control.disabled = isSolved || isHidden;
    fieldOf(name).classList.toggle("solved", isSolved);
    fieldOf(name).hidden = Boolean(isHidden);
  }
  const inputs = read();
  for (const fold of form.querySelectorAll("details")) {
    const count = [...fold.querySelectorAll(".field")].filter((f) => f.dataset.name in inputs).length;
    fold.querySelector(".count").textContent = count ? `${count} set` : "";
  }
  for (const button of form.querySelectorAll("[data-preset]")) {
    button.ariaPressed = isSame(JSON.parse(button.dataset.preset), inputs);
  }
}

function isSame(preset, inputs) {
  const valueIn = (scenario, name) => scenario[name] ?? controls.get(name)?.dataset.default;
  const names = Object.keys({ ...preset, ...inputs });
  return names.every((name) => valueIn(preset, name) === valueIn(inputs, name));
}

// Where nothing is typed, show what the plan took; with no plan, only the defaults.
export function showUsed(values = {}) {
  used = { ...used, ...values };
  for (const [name, control] of controls) {
    const isOpen = !control.value && name in values;
    if (!control.options) control.placeholder = values[name] ?? control.dataset.placeholder;
    else if (control !== model && !control.options[0].value) {
      control.options[0].text = isOpen ? `auto (${values[name]})` : "auto";
    }
  }
}

// Gives the place for an error about this input, if the user can reach its field.
export function blame(name) {
  for (const [each, control] of controls) {
    control.ariaInvalid = each === name && !control.disabled ? "true" : null;
    fieldOf(each).nextElementSibling.replaceChildren();
  }
  if (!controls.get(name)?.ariaInvalid) return null;
  unfold(name);
  return fieldOf(name).nextElementSibling;
}

export function goTo(name) {
  find("");
  unfold(name);
  controls.get(name).focus();
  fieldOf(name).scrollIntoView({ block: "center" });
}

function unfold(name) {
  const group = fieldOf(name).closest(".group");
  if (group) group.open = more.open = true;
}

function find(text) {
  const words = text.toLowerCase().replaceAll("_", " ").split(/[\s-]+/).filter(Boolean);
  document.getElementById("find").value = text;
  for (const group of more.querySelectorAll(".group")) {
    for (const field of group.querySelectorAll(".field")) {
      const { name } = field.dataset;
      const about = `${name} ${field.textContent} ${group.firstElementChild.textContent}`;
      field.hidden = !words.every((word) => about.toLowerCase().includes(word));
    }
    group.hidden = !group.querySelector(".field:not([hidden])");
    group.open = words.length > 0;
  }
}

// `changed` is told whether the user is still typing.
export function onChange(changed) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    if (target.id === "find") return find(target.value);
    if (target.name === "question") ask(target.value);
    else if (!controls.has(target.name)) return;
    if (target === model) followModel();
    if (target === gpus) inheritedGpus = undefined;
    freeInheritedGpus();
    strangers = {};
    arrange();
    changed(target.type === "text" || target.type === "date");
  });
}
