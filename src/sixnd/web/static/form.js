// The form: a scenario in, a scenario out. A scenario maps the names of inputs to what was typed.

export const form = document.getElementById("form");

const SIZE = ["params", "active_params"];
const more = document.getElementById("more");
const controls = new Map(
  [...form.querySelectorAll(".field [name]")].map((control) => [control.name, control]),
);
const questions = [...form.querySelectorAll("[name=question]")];
const model = controls.get("model");
let used = {};
let strangers = {}; // inputs of a link that the form has no field for; the server names the fault

model.options[0].text = "By size, with a usual shape";

const fieldOf = (name) => controls.get(name).closest(".field");
const question = () => questions.find((radio) => radio.checked)?.value.split(" ") ?? [];

export const labelOf = (name) => controls.get(name)?.labels[0].textContent;

export function read() {
  const typed = [...controls.values()]
    .filter((control) => !control.disabled && control.value.trim())
    .filter((control) => control.value !== control.dataset.default || control.name === "gpu")
    .map((control) => [control.name, control.value.trim()]);
  return { ...Object.fromEntries(typed), ...strangers };
}

export function write(inputs) {
  for (const name of controls.keys()) set(name, inputs[name]);
  strangers = Object.fromEntries(Object.entries(inputs).filter(([name]) => !controls.has(name)));
  const leftOut = leftOutOf(inputs);
  questions.find((radio) => radio.value === leftOut).checked = true;
  arrange();
}

export function set(name, value) {
  const control = controls.get(name);
  control.querySelector(".added")?.remove();
  if (value && control.options && ![...control.options].some((each) => each.value === value)) {
    const label = value.startsWith("{") ? "Your config.json" : value;
    control.appendChild(new Option(label, value)).className = "added";
  }
  control.value = value || control.dataset.default || "";
}

export function useConfig(config) {
  set("model", config);
  if (question().includes("model")) ask("gpus");
  arrange();
}

function leftOutOf(inputs) {
  const hasModel = inputs.model || inputs.params || inputs.flops;
  if (!hasModel && ((inputs.gpus && inputs.days) || inputs.budget)) {
    return inputs.tokens ? "model" : "model tokens";
  }
  if (!inputs.gpus) return "gpus";
  if (!inputs.days) return "days";
  return inputs.tokens || inputs.flops ? "" : "tokens";
}

// What was solved a moment ago becomes an input, so that the new question is about the same run.
function ask(leftOut) {
  questions.find((radio) => radio.value === leftOut).checked = true;
  for (const [name, control] of controls) {
    if (control.closest(".solved") && control.type === "text") control.value = used[name] ?? "";
  }
}

function arrange() {
  const solved = question();
  const isModelSolved = solved.includes("model");
  for (const name of ["model", "tokens", "gpus", "days", ...SIZE]) {
    const isSolved = solved.includes(name === "params" ? "model" : name) && name !== "model";
    const isHidden = isModelSolved
      ? ["model", "active_params"].includes(name)
      : SIZE.includes(name) && Boolean(model.value);
    if (isSolved) controls.get(name).value = "";
    controls.get(name).disabled = isSolved || isHidden;
    fieldOf(name).classList.toggle("solved", isSolved && !isHidden);
    fieldOf(name).hidden = isHidden;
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

// Where nothing is typed, show what the plan took.
export function showUsed(values) {
  used = values;
  for (const [name, control] of controls) {
    const isOpen = !control.value && name in used;
    if (!control.options) control.placeholder = used[name] ?? control.dataset.placeholder;
    else if (control !== model && !control.options[0].value) {
      control.options[0].text = isOpen ? `auto (${used[name]})` : "auto";
    }
  }
}

// Gives the place for an error about this input, if the user can reach its field.
export function blame(name) {
  for (const [each, control] of controls) {
    control.ariaInvalid = each === name && !control.disabled ? "true" : null;
    fieldOf(each).querySelector(".error").replaceChildren();
  }
  if (!controls.get(name)?.ariaInvalid) return null;
  unfold(name);
  return fieldOf(name).querySelector(".error");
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
    if (target === model && !model.value) controls.get("params").value ||= used.params ?? "";
    strangers = {};
    arrange();
    changed(target.type === "text" || target.type === "date");
  });
}
