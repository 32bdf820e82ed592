// One sandbox: its grants with their time left, and every policy that judges it.

import { call, get, sandboxPath } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { live, mayChange, refresher } from "../live.js";
import { actionButton, countdown, empty, facts, heading, labels, link, openings, panel, ruleList,
  trouble } from "../parts.js";
import { steady } from "../steady.js";
import { flat, plural } from "../text.js";
import { explain, grounds } from "./why.js";

const USUAL = { version: 1, mode: "enforce", dns: "filtered", on_deny: "explain" };

const capital = (word) => word[0].toUpperCase() + word.slice(1).replace("_", " ");

// It shows whatever keys the policy has, so that none that matters is left out.
function policyFacts(policy = {}) {
  return facts(Object.entries({ default: "deny", ...policy })
    .filter(([key, value]) => value !== USUAL[key] && key !== "tests" && key !== "origin")
    .map(([key, value]) => [h("span", { "data-tone": key }, capital(key)),
      Array.isArray(value) ? value.length > 0 && ruleList(value) : flat(value)]));
}

function policies(sandbox) {
  const named = new Map(Object.entries(sandbox.named_policies));
  const follows = typeof sandbox.policy === "string" && sandbox.policy;
  const ceilings = [...sandbox.ceilings, ...sandbox.host_ceilings];
  const included = [...named.keys()].filter((name) => name !== follows && !ceilings.includes(name));
  const rulesOf = ({ include = [], allow = [], deny = [] }) =>
    ({ default: "", include, allow, deny });
  return [
    panel(follows ? `Policy “${follows}”` : "Policy",
      policyFacts(follows ? named.get(follows) : sandbox.policy)),
    ceilings.map((name) => panel(`Ceiling “${name}”`, policyFacts(named.get(name)))),
    included.map((name) => panel(`Included “${name}”`, policyFacts(rulesOf(named.get(name))))),
  ];
}

function attachment(sandbox) {
  const codes = (list = []) => list.length > 0 && ruleList(list);
  return facts([
    ["Interface", h("code", sandbox.interface)],
    ["Addresses", codes(sandbox.addresses)],
    ["Services", codes(sandbox.services)],
    ["Group", sandbox.group],
    ["Aliases", codes(sandbox.aliases)],
    ["Labels", Object.keys(sandbox.labels).length > 0 && labels(sandbox.labels)],
    ["Revision", String(sandbox.revision)],
  ]);
}

function grantRow(id, grant, done) {
  const outcome = h("div");
  const revoke = actionButton("button", "Revoke", outcome, async () => {
    await call("DELETE", `${sandboxPath(id)}/grants/${encodeURIComponent(grant.id)}`);
    done();
  });
  revoke.ariaLabel = `Revoke grant ${grant.id}`;
  return h("li.grant",
    h("div", ruleList(openings(grant)),
      h("p.quiet", h("code", grant.id), grant.self_made && " · made by the sandbox itself",
        grant.reason && [" · ", h("bdi", grant.reason)]), outcome),
    h("span.left", countdown(grant.expires), " left"), mayChange() && steady(revoke));
}

function tester(id) {
  const input = h("input", { "aria-label": "Target", placeholder: "example.com:443",
    required: true, spellcheck: "false" });
  const answer = h("div", { "aria-live": "polite" });
  async function onsubmit(event) {
    event.preventDefault();
    fill(answer, await explain(id, input.value.trim())
      .then((verdict) => facts(grounds(verdict)), (problem) => trouble(problem.message)));
  }
  return [h("form.actions", { onsubmit }, input, h("button", "Check")), answer];
}

export function sandbox({ id = "" }) {
  const problem = h("div"), waiting = h("div"), grants = h("div"), rules = h("div.stack");
  const about = h("div");
  const body = h("div.halves", { hidden: true },
    h("div.stack", panel("Grants", grants), rules),
    h("div.stack", panel("Attachment", about), panel("Can it reach…?", tester(id))));
  const refresh = refresher(load);

  // A renewal only moves a countdown, and leaves the buttons as they are.
  let shown;
  function showGrants(list) {
    const key = JSON.stringify(list.map((grant) => ({ ...grant, expires: null })));
    if (key !== shown) {
      fill(grants, list.length
        ? h("ul", list.map((grant) => grantRow(id, grant, () => refresh(true))))
        : h("p.quiet", "None is in force."));
    }
    shown = key;
    grants.querySelectorAll("time").forEach((time, index) => {
      time.dateTime = time.title = list[index].expires;
    });
  }

  async function load() {
    try {
      const found = await get(sandboxPath(id));
      showGrants(found.grants);
      refill(rules, policies(found));
      refill(about, attachment(found));
      refill(problem);
      body.hidden = false;
    } catch ({ status, message }) {
      body.hidden = status === 404 || body.hidden;
      refill(problem, status === 404
        ? empty("This sandbox is not attached", "Its traffic may still be in memory.")
        : trouble(message));
    }
  }

  const trafficLink = (text, verdict) =>
    h("a.button", { href: link("traffic", { sandbox: id, verdict }) }, text);
  return {
    title: id,
    tab: "sandboxes",
    content: [
      heading(id, waiting, trafficLink("Denials", "deny,would_deny"), trafficLink("All traffic")),
      problem, body,
    ],
    tick() {
      const count = live.pending?.filter((request) => request.sandbox === id).length;
      refill(waiting, count > 0 && h("a.button", { href: link("requests", { search: id }),
        "data-tone": "pending" }, `${plural(count, "request")} waiting`));
      if (live.status) refresh();
    },
  };
}
