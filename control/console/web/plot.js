// Decisions over time, as stacked bars. Denials are at the bottom, where a few still show.

import { h, svg } from "./dom.js";
import { clock, number } from "./text.js";

const HEIGHT = 100;
const VERDICTS = ["deny", "would_deny", "allow"];

// The first of 2, 4, 6, 8, 10, 20, 40... that is no less.
function roundUp(value) {
  const scale = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * scale).find((top) => top >= value);
}

function bar(sum, x, top) {
  let y = HEIGHT;
  const parts = VERDICTS.filter((verdict) => sum[verdict]).map((verdict) => {
    const height = Math.max(1, (sum[verdict] / top) * HEIGHT);
    y -= height;
    return svg("rect", { x: x + 0.12, y, width: 0.76, height, "data-tone": verdict });
  });
  return svg("g", {},
    svg("title", {}, `${clock(sum.at)}: ${number(sum.allow)} allowed, ` +
      `${number(sum.deny + sum.would_deny)} denied`),
    svg("rect", { class: "column", x, y: 0, width: 1, height: HEIGHT }), parts);
}

// Before the moment `since` nothing is known, which is not the same as no traffic.
export function plot(series, since, label) {
  const top = roundUp(Math.max(...series.map((sum) => sum.allow + sum.deny + sum.would_deny)));
  const unknown = series.findLastIndex((sum) => sum.at <= since);
  const marks = [0, 1, 2, 3].map((third) => series[Math.floor((third * (series.length - 1)) / 3)]);
  return h("div.plot",
    h("div.scale", [top, top / 2, 0].map((count) => h("span", number(count)))),
    svg("svg", { viewBox: `0 0 ${series.length} ${HEIGHT}`, preserveAspectRatio: "none",
      role: "img", "aria-label": label },
    unknown > 0 && svg("rect", { class: "unknown", width: unknown, height: HEIGHT }),
    [0, HEIGHT / 2, HEIGHT].map((y) => svg("line", { x1: 0, x2: series.length, y1: y, y2: y })),
    series.map((sum, x) => bar(sum, x, top))),
    h("div.times", marks.map((sum) => h("span", clock(sum.at)))));
}
