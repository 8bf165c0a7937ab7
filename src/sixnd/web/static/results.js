// The results. Only the newest scenario's requests live: a change aborts all that came before it.

import { blame, goTo, labelOf, showUsed } from "./form.js";
import { ask } from "./server.js";

const byId = (id) => document.getElementById(id);
const [answer, comparison, problem] = ["answer", "comparison", "problem"].map(byId);
const chapters = [...document.querySelectorAll("[data-chapter]")];
const contentOf = (chapter) => chapter.querySelector(".content");
const FLAG = /(?<![\w-])--([a-z][a-z0-9-]*)/;

let requests = new AbortController();
let shown = null; // the inputs of the answer on the page, while it is current
let isFilling = false;
let plotly;

export let command = "";

export function markStale() {
  requests.abort();
  requests = new AbortController();
  shown = null;
  for (const part of [answer, comparison, byId("brief"), ...chapters.map(contentOf)]) part.ariaBusy = "true";
}

export async function show(scenarios, side) {
  markStale();
  const { signal } = requests;
  const isComparing = scenarios.length > 1;
  const reply = await ask("page/answer", scenarios[side], signal).catch(asReply);
  if (signal.aborted) return;
  showAnswer(reply);
  if (isComparing) {
    const [a, b] = scenarios;
    const both = await ask("page/comparison", { a, b }, signal).catch(asReply);
    if (signal.aborted) return;
    if (both.html) fill(comparison, both.html);
    say(problem, both.error ?? ""); // each side shows its own
  }
  answer.hidden = isComparing;
  comparison.hidden = byId("detail-of").hidden = !isComparing;
  byId("detail-of").textContent = `Below: scenario ${"AB"[side]}, which you are editing.`;
  shown = reply.html ? scenarios[side] : null;
  fillChapters();
}

const asReply = (error) => ({ error: error.message });

function showAnswer({ html, headline, brief, used, error, field, command: line }) {
  const beside = blame(field);
  say(problem, error ?? "");
  if (beside) say(beside, error.replace(/^--[\w-]+: /, ""));
  document.body.classList.toggle("unanswered", !html);
  byId("brief").replaceChildren(...(brief ?? ["No answer: see why"]).map(asSpan));
  byId("brief").ariaBusy = "false";
  command = line ?? "";
  showUsed(used);
  if (!html) return;
  fill(answer, html);
  byId("spoken").textContent = headline;
}

const asSpan = (textContent) => Object.assign(document.createElement("span"), { textContent });

// One at a time, so that the server is never busy with more than one stale chapter.
async function fillChapters() {
  if (isFilling) return;
  isFilling = true;
  const isDue = (chapter) => chapter.open && contentOf(chapter).ariaBusy === "true";
  for (let chapter; shown && (chapter = chapters.find(isDue)); ) {
    const { signal } = requests;
    const path = `page/chapter/${chapter.dataset.chapter}`;
    const [reply] = await Promise.all([ask(path, shown, signal).catch(asReply), loadPlotly()]);
    if (signal.aborted) continue;
    fill(contentOf(chapter), reply.html ?? '<p class="problem"></p>');
    if (reply.error) say(contentOf(chapter).firstElementChild, reply.error);
    Charts.refresh();
  }
  isFilling = false;
}

// It is large, so it waits for the first answer.
function loadPlotly() {
  return (plotly ??= new Promise((done) => {
    const script = document.createElement("script");
    document.head.append(Object.assign(script, { src: "static/plotly.min.js", onload: done, onerror: done }));
  }));
}

// Open folds stay open, and charts are redrawn in place, so that nothing jumps or blinks.
function fill(part, html) {
  const before = new Map([...part.querySelectorAll("[data-key]")].map((e) => [e.dataset.key, e]));
  part.innerHTML = html;
  for (const element of part.querySelectorAll("[data-key]")) {
    const old = before.get(element.dataset.key);
    const [plot, oldPlot] = [element, old].map((each) => each?.querySelector(".plot"));
    if (old?.open) element.open = true;
    if (!oldPlot) continue;
    oldPlot.dataset.figure = plot.dataset.figure;
    plot.replaceWith(oldPlot);
    before.delete(element.dataset.key);
  }
  for (const gone of before.values()) {
    if (gone.querySelector(".js-plotly-plot")) Plotly.purge(gone.querySelector(".plot"));
  }
  for (const text of part.querySelectorAll(".notes li, .document p, .problem")) {
    if (FLAG.test(text.textContent)) say(text, text.textContent);
  }
  part.ariaBusy = "false";
}

// Messages name inputs as flags. Here each becomes the field's label, which leads to the field.
export function say(element, message) {
  const sentences = message.replace(/\nFor example: sixnd .*/, ""); // a command is no help here
  const pieces = sentences.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).split(FLAG).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const name = piece.replaceAll("-", "_");
    if (!labelOf(name)) return `--${piece}`;
    const link = { type: "button", className: "link", textContent: labelOf(name) };
    return Object.assign(document.createElement("button"), link, { onclick: () => goTo(name) });
  });
  element.replaceChildren(...pieces.filter(Boolean));
}

for (const chapter of chapters) {
  chapter.addEventListener("toggle", () => (fillChapters(), Charts.refresh()));
}
