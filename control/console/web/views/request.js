// One request for access. Its card keeps its size once it is settled, so nothing below it moves.

import { call } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { mayChange, refreshPending } from "../live.js";
import { actionButton, badge, choice, countdown, ruleList, sandboxLink } from "../parts.js";
import { steady } from "../steady.js";
import { duration, flat, secondsOf } from "../text.js";

const TTLS = [60, 300, 900, 3600, 8 * 3600];

function ttlChoice(request) {
  const asked = secondsOf(request.ttl);
  const others = TTLS.filter((seconds) => seconds !== asked);
  return choice("How long", [[asked, `for ${duration(asked, 4)}, as asked`],
    ...others.map((seconds) => [seconds, `for ${duration(seconds)}`])], asked);
}

export const verdictOf = (request) =>
  [badge(request.state), request.actor && h("span.quiet", ` by ${request.actor}`)];

export class RequestCard {
  #meta = h("span.quiet");
  #reason = h("div");
  #actions = h("div.actions");
  #outcome = h("div");
  settledAt = null;

  constructor(request) {
    this.request = request;
    this.element = h("li.request", { tabindex: -1, "data-id": request.id },
      h("div.ask", h("h2", sandboxLink(request.sandbox), " asks to reach"), this.#meta),
      ruleList(request.allow, Infinity),
      request.include.length > 0 && h("p.quiet", `With the rules of: ${flat(request.include)}`),
      this.#reason, this.#actions, this.#outcome);
    fill(this.#actions, mayChange() ? this.#controls()
      : h("span.quiet", "Your token is read-only, so it cannot answer."));
    refill(this.#reason, request.reason &&
      h("p.reason", h("span.quiet", "The sandbox says "), h("q", h("bdi", request.reason))));
    this.update(request);
  }

  #controls() {
    const ttl = ttlChoice(this.request);
    const note = h("input", { "aria-label": "Reason for rejecting", maxlength: 200,
      placeholder: "Why not? (optional)" });
    const button = (selector, label, body) =>
      steady(actionButton(selector, label, this.#outcome, () => this.#answer(label, body())));
    return [
      button("button.primary.approve", "Approve", () => ({ ttl: Number(ttl.value) })), ttl, note,
      button("button.reject", "Reject", () => ({ reason: note.value.trim() || undefined })),
    ];
  }

  async #answer(label, body) {
    const path = `/v1/requests/${encodeURIComponent(this.request.id)}/${label.toLowerCase()}`;
    this.settle(await call("POST", path, body).finally(() => refreshPending(true)));
  }

  update(request) {
    if (this.settledAt !== null) return;
    refill(this.#meta, request.count > 1 && `asked ${request.count} times · `,
      "expires in ", countdown(request.expires));
  }

  // `request` is null if it is only known to wait no more.
  settle(request) {
    const hadFocus = this.element.contains(document.activeElement);
    if (!request && this.settledAt !== null) return;
    this.settledAt ??= performance.now();
    this.element.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
    this.element.dataset.state = request?.state ?? "gone";
    fill(this.#meta);
    fill(this.#actions, h("span", { role: "status" },
      request ? verdictOf(request) : h("span.quiet", "It no longer waits.")));
    if (hadFocus) this.element.focus({ preventScroll: true });
  }
}
