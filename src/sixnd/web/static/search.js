// Finding an input by its name, its help, or the words that people use for it.

import { all, button, byId } from "./dom.js";
import { fields, goTo, isReachable, labelOf } from "./form.js";

const FILLER = new Set("a an the of for to in on per my how what is many much number".split(" "));

const wordsOf = (text) => text.toLowerCase().match(/[a-z\d$]+/g) ?? [];
const stem = (word) => (word.length > 4 ? word.replace(/(ing|ies|es|ed|s)$/, "") : word.replace(/(?<=...)s$/, ""));

function find(text) {
  const asked = wordsOf(text).filter((word) => !FILLER.has(word)).map(stem);
  const hits = new Map(
    [...fields].map(([name, field]) => {
      const known = wordsOf(field.dataset.words);
      return [name, asked.filter((word) => known.some((each) => each.startsWith(word))).length];
    }),
  );
  const most = Math.max(...hits.values());
  const isFound = (name) => !asked.length || (most > 0 && hits.get(name) === most);
  const above = [];
  for (const [name, field] of fields) {
    const isInView = !field.closest(".group");
    field.hidden = !isInView && !isFound(name);
    if (isInView && asked.length && isFound(name)) above.push(name);
  }
  for (const group of all(".group")) {
    group.hidden = asked.length > 0 && !group.querySelector(".field:not([hidden])");
    group.open = asked.length > 0;
  }
  const links = above.flatMap((name) => [
    ", ",
    isReachable(name) ? button(labelOf(name), () => goTo(name)) : `${labelOf(name)} (solved)`,
  ]);
  const none = asked.length && !most ? ["No input matches."] : [];
  byId("found").replaceChildren(...(above.length ? ["Above: ", ...links.slice(1)] : none));
}

export function clearSearch() {
  if (byId("find").value) find((byId("find").value = ""));
}

byId("find").addEventListener("input", ({ target }) => find(target.value));
byId("form").addEventListener("clear-search", clearSearch);
