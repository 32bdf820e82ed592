// The requests that wait, oldest first, and the latest answers. A new one only ever joins at the
// end, and a settled one stays in its place while the pointer is over the list.

import { get, now } from "../api.js";
import { h, refill } from "../dom.js";
import { live, refresher } from "../live.js";
import { empty, heading, openings, panel, ruleList, sandboxLink, searchBox, trouble }
  from "../parts.js";
import { clock, flat, number } from "../text.js";
import { RequestCard, verdictOf } from "./request.js";

const CARDS_MAX = 25;
const ANSWERS_SHOWN = 15;
const SETTLED = { state: "approved,rejected,expired", limit: 100 };
const LINGER_MS = 4000;

function answers(settled) {
  if (!settled.length) return h("p.quiet", "None yet.");
  return h("ul", settled.slice(0, ANSWERS_SHOWN).map((request) => h("li.answer",
    h("div", sandboxLink(request.sandbox), ruleList(openings(request), 3)),
    h("div", h("div", verdictOf(request)),
      h("div.quiet", `asked at ${clock(Date.parse(request.created))}`)))));
}

export function requests({ search = "" }, remember) {
  const list = h("ul.stack", { "aria-label": "Requests that wait" });
  const below = h("div"), history = h("div");
  const cards = new Map();
  let known, matching = [];

  const refreshAnswers = refresher(async () => {
    try {
      const settled = (await get("/v1/requests", SETTLED)).requests.reverse();
      for (const request of settled) cards.get(request.id)?.settle(request);
      refill(history, answers(settled));
    } catch (problem) {
      refill(history, trouble(problem.message));
    }
  });

  function drop(id) {
    const { element } = cards.get(id);
    if (element.contains(document.activeElement)) {
      (element.nextElementSibling ?? document.querySelector("h1")).focus({ preventScroll: true });
    }
    element.remove();
    cards.delete(id);
  }

  function takePending() {
    const byId = new Map((known = live.pending).map((request) => [request.id, request]));
    const text = (request) => flat([request.sandbox, openings(request), request.reason ?? ""]);
    matching = known.filter((request) =>
      !search || text(request).toLowerCase().includes(search.toLowerCase()));
    for (const [id, card] of cards) {
      if (byId.has(id)) card.update(byId.get(id));
      else if (live.pendingIsAll || Date.parse(card.request.expires) < now()) card.settle(null);
    }
  }

  function tick() {
    if (live.pending && live.pending !== known) takePending();
    for (const [id, { settledAt }] of list.matches(":hover") ? [] : cards) {
      if (settledAt !== null && performance.now() - settledAt > LINGER_MS) drop(id);
    }
    const unseen = matching.filter((request) => !cards.has(request.id));
    const open = [...cards.values()].filter((card) => card.settledAt === null).length;
    const room = Math.min(CARDS_MAX - open, 4 * CARDS_MAX - cards.size);
    for (const request of unseen.splice(0, room)) {
      cards.set(request.id, new RequestCard(request));
      list.append(cards.get(request.id).element);
    }
    refill(below, live.pendingTrouble && trouble(live.pendingTrouble),
      unseen.length > 0 && h("p.foot", `${number(unseen.length)} more wait behind these.`,
        !live.pendingIsAll && " Still older ones are not loaded: see weir requests."),
      known && !cards.size && h("div.panel", search ? empty("No waiting request matches")
        : empty("Nothing is waiting", "A sandbox asks for access at ",
          h("code", "http://weir.internal/"), ", and its request appears here.")));
    if (live.state === "live") refreshAnswers();
  }

  return {
    title: "Requests",
    tab: "requests",
    content: [
      heading("Requests", searchBox("Filter by sandbox, host, reason…", search, (text) => {
        remember({ search: (search = text) });
        [...cards.keys()].forEach(drop);
        known = undefined;
        matching = [];
      })),
      h("div.halves", h("div", list, below), panel("Answered lately", history)),
    ],
    tick,
  };
}
