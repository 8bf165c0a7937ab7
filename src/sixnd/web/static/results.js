// The results. Only the newest state's requests live: a change aborts all that came before it.

import { all, byId, element, escaped } from "./dom.js";
import { blame, showUsed } from "./form.js";
import { linkInputs, say } from "./messages.js";
import { failure, post } from "./server.js";
import { asked, JOBS } from "./state.js";

const [answer, problem, brief] = ["answer", "problem", "brief"].map(byId);
const chapters = all("[data-chapter]");
const contentOf = (chapter) => chapter.querySelector(".content");

let requests = new AbortController();
let shown = null; // the request whose answer is on the page, while it is current
let isFilling = false;
let plotly;

export let lastUsed = {}; // what the last plan took for each input

export const requestOf = (job, side) => ({ job, solve: side.solve, ...asked(job, side) });
export const pairOf = ({ job, sides }) => ({ a: requestOf(job, sides[0]), b: requestOf(job, sides[1]) });

export function markStale() {
  requests.abort();
  requests = new AbortController();
  shown = null;
  for (const part of [answer, brief, ...chapters.map(contentOf)]) part.ariaBusy = "true";
}

// Another job's answer is of no use even faded.
export function clear() {
  markStale();
  lastUsed = {};
  for (const part of [answer, brief, ...chapters.map(contentOf)]) fill(part, "");
  say(problem);
  for (const chapter of chapters) chapter.hidden = true;
}

export async function show(state, files) {
  markStale();
  const { job, sides, side } = state;
  const { signal } = requests;
  const request = requestOf(job, sides[side]);
  const ask = (path, body) => post(path, body, signal).catch((failed) => failed);
  const own = await (JOBS[job].takes_files
    ? ask(`page/${job}`, { ...asked(job, sides[side]), files })
    : ask("page/answer", request));
  const reply = sides.length > 1 && !own.isPassing ? await ask("page/comparison", pairOf(state)) : own;
  if (signal.aborted) return;

  showUsed(own.used);
  lastUsed = own.used ?? lastUsed;
  const beside = blame(own.field);
  if (beside) say(beside, own.beside_field);
  if (own.html) for (const chapter of chapters) chapter.hidden = !own.chapters?.includes(chapter.dataset.chapter);
  document.body.dataset.tone = reply.tone ?? "bad";
  say(problem, reply.error, reply.isPassing && (() => show(state, files)));
  if (reply.html) fill(answer, reply.html);
  answer.classList.toggle("outdated", (answer.inert = !reply.html));
  byId("chapters").classList.toggle("outdated", !own.html);
  brief.firstElementChild?.remove();
  brief.append(element("span", { innerHTML: reply.brief ?? reply.error }));
  brief.ariaBusy = "false";
  byId("spoken").textContent = reply.error ? "" : brief.textContent;
  byId("detail-of").textContent = sides.length > 1 ? `Below: scenario ${"AB"[side]}, which you are editing.` : "";
  shown = own.html ? request : null;
  fillChapters();
}

// One at a time, so that the first comes as soon as it can.
async function fillChapters() {
  if (isFilling) return;
  isFilling = true;
  const isDue = (chapter) => chapter.open && !chapter.hidden && contentOf(chapter).ariaBusy === "true";
  for (let chapter; shown && (chapter = chapters.find(isDue)); ) {
    const { signal } = requests;
    const content = contentOf(chapter);
    const asking = Promise.all([post(`page/chapter/${chapter.dataset.chapter}`, shown, signal), loadPlotly()]);
    const [reply] = await asking.catch((failed) => [failed]);
    if (signal.aborted) continue;
    fill(content, reply.html ?? '<p class="problem"></p>');
    const retry = () => ((content.ariaBusy = "true"), fillChapters());
    if (!reply.html) say(content.firstElementChild, reply.error ?? escaped(reply.message), reply.isPassing && retry);
    Charts.refresh();
  }
  isFilling = false;
}

// It is large, so it waits for the first answer.
function loadPlotly() {
  return (plotly ??= new Promise((onload, fail) => {
    const onerror = () => ((plotly = null), fail(failure("The charts did not load.", true)));
    document.head.append(element("script", { src: "static/plotly.min.js", onload, onerror }));
  }));
}

// Open folds stay open, and charts are redrawn in place, so that nothing jumps or blinks.
function fill(part, html) {
  const before = new Map(all("[data-key]", part).map((each) => [each.dataset.key, each]));
  part.innerHTML = html;
  for (const now of all("[data-key]", part)) {
    const old = before.get(now.dataset.key);
    const [plot, oldPlot] = [now, old].map((each) => each?.querySelector(".plot"));
    if (old?.open) now.open = true;
    if (!oldPlot) continue;
    oldPlot.dataset.figure = plot.dataset.figure;
    plot.replaceWith(oldPlot);
    before.delete(now.dataset.key);
  }
  for (const gone of before.values()) {
    if (gone.querySelector(".js-plotly-plot")) Plotly.purge(gone.querySelector(".plot"));
  }
  linkInputs(part);
  part.ariaBusy = String(!html);
}

for (const chapter of chapters) {
  chapter.addEventListener("toggle", () => (fillChapters(), Charts.refresh()));
}

// On a wide screen, the answer's sentence stays in sight once the answer has scrolled away.
new IntersectionObserver(([{ isIntersecting }]) => brief.classList.toggle("needed", !isIntersecting)).observe(byId("top"));
brief.onclick = () => byId("result").scrollIntoView();
