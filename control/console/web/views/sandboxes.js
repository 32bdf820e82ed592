// The sandboxes, a page at a time. The daemon does the searching.

import { get } from "../api.js";
import { h, refill } from "../dom.js";
import { refresher } from "../live.js";
import { empty, heading, labels, sandboxLink, searchBox, trouble } from "../parts.js";
import { number } from "../text.js";

const PAGE = 50;
const COLUMNS = ["Sandbox", "Interface", "Addresses", "Policy", "Grants", "Labels"];

function row(sandbox) {
  return h("tr",
    h("th", { scope: "row" }, sandboxLink(sandbox.id)),
    h("td", h("code", sandbox.interface)),
    h("td", h("code", sandbox.addresses.join(", "))),
    h("td", sandbox.policy ?? h("span.quiet", "its own")),
    h("td", sandbox.grants.length || h("span.quiet", "–")),
    h("td", labels(sandbox.labels)));
}

function table(page, search) {
  if (page.sandboxes.length) {
    return h("table.sandboxes",
      h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name)))),
      h("tbody", page.sandboxes.map(row)));
  }
  return search ? empty("No sandbox matches", "Search looks at ids, addresses, labels and more.")
    : empty("No sandbox is attached", "Attach one with ", h("code", "weir attach"), ".");
}

export function sandboxes({ search = "" }, remember) {
  const body = h("div"), range = h("span", { role: "status" });
  const back = h("button", { onclick: () => turn(starts.slice(0, -1)) }, "Previous");
  const on = h("button", { onclick: () => next && turn([...starts, next]) }, "Next");
  const foot = h("div.foot", { hidden: true }, range, h("div.tools", back, on));
  const refresh = refresher(load);
  let starts = [], next; // the `after` of each page so far, and of the next

  function turn(to) {
    [starts, next] = [to, undefined];
    refresh(true);
  }

  async function load() {
    const asked = starts;
    try {
      const page = await get("/v1/sandboxes",
        { search, after: starts.at(-1), limit: PAGE, brief: true });
      if (asked !== starts) return;
      if (!page.sandboxes.length && starts.length) return turn([]);
      const first = starts.length * PAGE;
      next = page.next;
      [back.disabled, on.disabled, foot.hidden] = [!starts.length, !next, !page.total];
      refill(body, table(page, search));
      refill(range, `${number(first + 1)}–${number(first + page.sandboxes.length)} ` +
        `of ${number(page.total)}`);
    } catch (problem) {
      refill(body, trouble(problem.message));
    }
  }

  return {
    title: "Sandboxes",
    tab: "sandboxes",
    content: [
      heading("Sandboxes", searchBox("Search by id, address, label…", search, (text) => {
        remember({ search: (search = text) });
        turn([]);
      })),
      h("section.panel.flush", body, foot),
    ],
    tick: () => refresh(),
  };
}
