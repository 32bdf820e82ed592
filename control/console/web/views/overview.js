// The overview: totals, decisions over time, and the most frequent destinations.

import { now } from "../api.js";
import { h, refill } from "../dom.js";
import { live } from "../live.js";
import { choice, empty, heading, link, panel, trouble } from "../parts.js";
import { plot } from "../plot.js";
import { SLICE_MS } from "../tally.js";
import { clock, duration, number, plural } from "../text.js";

const RANGES = [["5", "Last 5 minutes"], ["15", "Last 15 minutes"], ["60", "Last hour"]];
const BARS = 60;
const TOP = 8;
const REDRAW_MS = 1000;
const DENIALS = "deny,would_deny";
const LISTS = [
  ["denied", "Top denied", "deny", (search) => ({ search, verdict: DENIALS })],
  ["allowed", "Top allowed", "allow", (search) => ({ search, verdict: "allow" })],
  ["sandboxes", "Sandboxes most denied", "deny", (sandbox) => ({ sandbox, verdict: DENIALS })],
];

const isBusy = (sum) => sum.allow + sum.deny + sum.would_deny > 0;

const tile = (title, count, href, tone) => h("a.tile", { href, "data-tone": count > 0 && tone },
  h("span", title), h("strong", count === undefined ? "–" : number(count)));

function ranking({ rows, exact }, tone, filterFor) {
  if (!rows.length) return h("p.quiet", "None in this time.");
  return h("ol.ranking", { "data-tone": tone }, rows.map(([name, count]) => {
    const share = h("span.share");
    share.style.width = `${(100 * count) / rows[0][1]}%`;
    return h("li", h("a", { href: link("traffic", filterFor(name)), title: name },
      share, h("span.name", h("bdi", { dir: "ltr" }, name)),
      h("span.figure", exact ? "" : "≥ ", number(count))));
  }));
}

function legend(series, width) {
  const key = (tone, text) => h("span.key", { "data-tone": tone }, text);
  return h("p.legend", key("allow", "allowed"), key("deny", "denied"),
    series.some((sum) => sum.would_deny) && key("would_deny", "would deny, in audit mode"),
    h("span", `Each bar is ${duration((width * SLICE_MS) / 1000)}.`,
      live.since > series[0].at && ` Counted from ${clock(live.since)}.`,
      live.lost > 0 && ` ${plural(live.lost, "lost event")} not counted.`));
}

export function overview({ minutes }, remember) {
  const tiles = h("div.tiles"), chart = h("div"), problems = h("div");
  const lists = LISTS.map(() => h("div"));
  let drawn = -Infinity;
  if (!RANGES.some(([value]) => value === minutes)) minutes = RANGES[0][0];

  function draw() {
    const width = (minutes * 60000) / SLICE_MS / BARS;
    const series = live.tally.series(now(), BARS, width);
    const total = (verdict) => series.reduce((sum, each) => sum + each[verdict], 0);
    const allowed = total("allow"), denied = total("deny");
    refill(problems, live.status.broken_policies.map((message) =>
      trouble(`A policy file does not load: ${message}`)));
    refill(tiles,
      tile("Sandboxes", live.status.sandboxes, link("sandboxes")),
      tile("Allowed", allowed, link("traffic", { verdict: "allow" })),
      tile("Denied", denied, link("traffic", { verdict: DENIALS }), "deny"),
      tile("Waiting for approval", live.pending?.length, link("requests"), "pending"));
    refill(chart, live.status.sandboxes || series.some(isBusy)
      ? [plot(series, live.since, `${allowed} allowed and ${denied} denied`), legend(series, width)]
      : empty("No sandbox is attached", "Attach one with ", h("code", "weir attach"),
        ", and its traffic appears here."));
    LISTS.forEach(([name, , tone, filterFor], index) =>
      refill(lists[index], ranking(live.tally.top(name, series[0].at, TOP), tone, filterFor)));
  }

  return {
    title: "Overview",
    tab: "overview",
    content: [
      heading("Overview", choice("Time range", RANGES, minutes, (value) => {
        remember({ minutes: (minutes = value) });
        drawn = -Infinity;
      })),
      problems, tiles, panel("Decisions", chart),
      h("div.columns", LISTS.map(([, title], index) => panel(title, lists[index]))),
    ],
    tick() {
      if (live.epoch === 0 || performance.now() - drawn < REDRAW_MS) return;
      drawn = performance.now();
      draw();
    },
  };
}
