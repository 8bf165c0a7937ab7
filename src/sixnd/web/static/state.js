// All that the user has said, and nothing that was solved. The address holds it whole:
//   #job=pretrain&solve=days&model=gpt-2&gpus=8, with b.solve, b.model and so on for a second side.
// It follows the #, which a browser keeps to itself, so a model's whole shape fits.
//
// A state is { job, sides: [{ solve, typed }], side }. `typed` maps inputs to their text.

export const JOBS = JSON.parse(document.body.dataset.jobs);

const INPUTS = new Set([...document.querySelectorAll(".field")].map((field) => field.dataset.name));
const PREFIXES = ["", "b."];
const RIVALS = {
  model: ["params", "active_params"],
  machine: ["gpu", "price_per_gpu_hour", "price_per_node_hour", "price_per_node_month"],
  gpu: ["machine"],
  grad_accum: ["global_batch"],
  global_batch: ["grad_accum"],
};
const TRACKING = /^(utm_|ref$|\w*clid$)/; // added by mail and chat programs

export const solvedBy = (job, { solve }) => JOBS[job].questions[solve]?.solves ?? [];

// What was typed in a field that the question solves is kept for other questions, and not asked.
export function asked(job, side) {
  const solved = solvedBy(job, side);
  const entries = Object.entries(side.typed).filter(([name]) => !solved.includes(name));
  return { ...JOBS[job].implied, ...Object.fromEntries(entries) };
}

export function retyped(side, changes) {
  const entries = Object.entries({ ...side.typed, ...changes });
  const typed = entries.map(([name, text]) => [name, text?.trim()]).filter(([, text]) => text);
  return { ...side, typed: Object.fromEntries(typed) };
}

// A choice from a menu takes the place of the other ways to say the same.
export function chosen(side, changes) {
  const replaced = Object.keys(changes).flatMap((name) => (changes[name] && RIVALS[name]) || []);
  return retyped(side, { ...Object.fromEntries(replaced.map((name) => [name, ""])), ...changes });
}

// For inputs that come without a question: a preset, a plan file, an older link.
export const sideOf = (job, typed) => ({ solve: job === "pretrain" ? questionOf(typed) : "", typed });

export const jobOf = ({ method = "full", objective = "pretrain", examples, epochs, mean_len }) =>
  method !== "full" || objective !== "pretrain" || examples || epochs || mean_len ? "finetune" : "pretrain";

function questionOf(typed) {
  const { tokens, flops, gpus, days } = typed;
  const budget = typed.budget || typed.budget_gpu_hours || typed.budget_node_hours;
  const hasModel = flops || solvedBy("pretrain", { solve: "model" }).some((name) => typed[name]);
  const hasTokens = tokens || flops || typed.tokens_per_param;
  if (!hasModel && ((gpus && days) || budget)) return tokens ? "model" : gpus ? "both" : "budget";
  if (budget && !hasTokens) return "tokens";
  if (!gpus) return "gpus";
  if (!days) return "days";
  return hasTokens ? "verdict" : "tokens";
}

// Gives the state, or null for the opening page; and the keys that mean nothing here.
export function readAddress() {
  const found = [{}, {}];
  const ignored = [];
  const address = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : location.search);
  for (const [key, text] of address) {
    const side = key.startsWith(PREFIXES[1]) ? 1 : 0;
    const name = key.slice(PREFIXES[side].length).replaceAll("-", "_");
    if (INPUTS.has(name) || name === "solve") found[side][name] = text;
    else if (!["job", "edit"].includes(key) && !TRACKING.test(name)) ignored.push(key);
  }
  const named = Object.hasOwn(JOBS, address.get("job")) && address.get("job");
  const given = found.slice(0, Object.keys(found[1]).length ? 2 : 1);
  if (!named && !given.some((each) => Object.keys(each).length)) return [null, ignored];
  const job = named || jobOf(given[0]);
  const sides = given.slice(0, JOBS[job].takes_files ? 1 : 2).map(({ solve, ...texts }) => {
    const { typed } = retyped({}, texts);
    return Object.hasOwn(JOBS[job].questions, solve) ? { solve, typed } : sideOf(job, typed);
  });
  return [{ job, sides, side: address.get("edit") === "b" ? sides.length - 1 : 0 }, ignored];
}

// A step is a change that Back undoes by itself.
export function writeAddress({ job, sides, side }, isStep) {
  const pairs = sides.flatMap(({ solve, typed }, number) =>
    Object.entries({ ...(solve || number ? { solve } : {}), ...typed }).map(([name, text]) => [PREFIXES[number] + name, text]),
  );
  const hash = `#${new URLSearchParams([["job", job], ...pairs, ...(side ? [["edit", "b"]] : [])])}`;
  history[isStep && hash !== location.hash ? "pushState" : "replaceState"](null, "", location.pathname + hash);
}
