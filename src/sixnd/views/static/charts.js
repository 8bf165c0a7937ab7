// Draws every element that has a data-figure, in the colours and at the size that its CSS gives it.
"use strict";

const Charts = (() => {
  const CONFIG = { displayModeBar: false, showTips: false };
  const drawn = new WeakMap();

  function inColour(json) {
    const probe = document.body.appendChild(document.createElement("i"));
    const colours = {};
    const coloured = json.replace(/"(var\(--[\w-]+\))"/g, (_, variable) => {
      probe.style.color = variable;
      return (colours[variable] ??= `"${getComputedStyle(probe).color}"`);
    });
    probe.remove();
    return coloured;
  }

  function draw(plot) {
    const { clientWidth: width, clientHeight: height } = plot;
    if (!window.Plotly || !width) return;
    const json = inColour(plot.dataset.figure);
    const look = [width, height, json].join();
    if (drawn.get(plot) === look) return;
    drawn.set(plot, look);
    const { data, layout } = JSON.parse(json);
    const { fontFamily: family, fontSize } = getComputedStyle(plot);
    const font = Object.assign(layout.font, { family, size: parseFloat(fontSize) });
    for (const axis of [layout.xaxis, layout.yaxis]) axis.title.font = { ...font };
    Plotly.react(plot, data, { ...layout, width, height }, CONFIG);
  }

  const plots = () => [...document.querySelectorAll("[data-figure]")];
  const drawAll = () => plots().forEach(draw);

  // One chart at a time, so that typing is never held up for long.
  async function refresh() {
    for (const plot of plots()) {
      draw(plot);
      await new Promise((resume) => setTimeout(resume));
    }
  }

  // The browser takes its picture right after this event, so paper's layout is put on by hand.
  function setPrinting(isPrinting) {
    document.documentElement.classList.toggle("printing", isPrinting);
    drawAll();
  }

  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  addEventListener("load", refresh);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
  new ResizeObserver(refresh).observe(document.body);
  return { refresh };
})();
