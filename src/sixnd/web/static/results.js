// The results. Only the newest scenario's requests live: a change aborts all that came before it.

import { blame, goTo, labelOf, showUsed } from "./form.js";
import { ask } from "./server.js";

const byId = (id) => document.getElementById(id);
const [answer, comparison, problem] = ["answer", "comparison", "problem"].map(byId);
const chapters = [...document.querySelectorAll("[data-chapter]")];
const contentOf = (chapter) => chapter.querySelector(".content");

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

const asReply = (error) => ({ error: asSpan(error.message).innerHTML });

function showAnswer({ html, headline, brief, used, error, field, beside_field, command: line }) {
  const beside = blame(field);
  say(problem, error ?? "");
  if (beside) say(beside, beside_field);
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
  linkInputs(part);
  part.ariaBusy = "false";
}

export function say(element, html) {
  element.innerHTML = html;
  linkInputs(element);
}

// Each input that a message names leads to its field.
function linkInputs(element) {
  for (const span of element.querySelectorAll("span[data-input]")) {
    const { dataset, textContent } = span;
    if (!labelOf(dataset.input)) continue;
    const link = { type: "button", className: "link", textContent, onclick: () => goTo(dataset.input) };
    span.replaceWith(Object.assign(document.createElement("button"), link));
  }
}

for (const chapter of chapters) {
  chapter.addEventListener("toggle", () => (fillChapters(), Charts.refresh()));
}
