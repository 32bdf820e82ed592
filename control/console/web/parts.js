// The pieces that views share.

import { now, query } from "./api.js";
import { fill, h } from "./dom.js";
import { duration, ruleParts } from "./text.js";

const WORDS = { allow: "allowed", deny: "denied", would_deny: "would deny", admin: "change" };
const RULES_SHOWN = 200;
const TYPING_MS = 150;

export const badge = (word) => h("span.badge", { "data-tone": word }, WORDS[word] ?? word);
export const link = (view, parameters = {}) => `#/${view}${query(parameters)}`;
export const sandboxLink = (id) => h("a.name", { href: link("sandbox", { id }) }, id);

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const trouble = (message) => h("p.trouble", { role: "alert" }, message);

export const heading = (title, ...tools) =>
  h("div.heading", h("h1", { tabindex: -1 }, title), h("div.tools", tools));
export const panel = (title, ...content) => h("section.panel", h("h2", title), content);

export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value)
    .map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export const labels = (object = {}) =>
  Object.entries(object).map(([key, value]) => h("span.chip", h("bdi", key), "=", h("bdi", value)));

export function choice(label, options, chosen, onchange = () => {}) {
  return h("select", { "aria-label": label, onchange: (event) => onchange(event.target.value) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

export function searchBox(label, value, onsearch) {
  let timer;
  const oninput = (event) => {
    clearTimeout(timer);
    timer = setTimeout(() => event.target.isConnected && onsearch(event.target.value.trim()),
      TYPING_MS);
  };
  return h("input.search", { type: "search", placeholder: label, "aria-label": label, value,
    spellcheck: "false", "aria-keyshortcuts": "/", oninput });
}

export function ruleList(rules, most = RULES_SHOWN) {
  const items = rules.slice(0, most).map(ruleParts)
    .map(([host, rest]) => h("li", h("code", host), rest && h("span.quiet", " ", rest)));
  return h("ul.rules", items,
    rules.length > most && h("li.quiet", `and ${rules.length - most} more: see weir show`));
}

// All that a grant or a request opens.
export const openings = ({ allow = [], include = [] }) =>
  [...allow, ...include.map((name) => `include ${name}`)];

const timeLeft = (time) => duration((Date.parse(time) - now()) / 1000);

// tickCountdowns() keeps it up to date.
export const countdown = (time) =>
  h("time.countdown", { datetime: time, title: time }, timeLeft(time));

export function tickCountdowns() {
  for (const element of document.querySelectorAll(".countdown")) {
    const text = timeLeft(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

// A button whose action may fail; `outcome` then says why.
export function actionButton(selector, label, outcome, action) {
  const button = h(selector, { type: "button" }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(outcome);
    await action().catch((problem) => fill(outcome, trouble(problem.message)));
    button.ariaBusy = null;
  });
  return button;
}
