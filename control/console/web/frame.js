// What stands round every view: the navigation, the connection's state, and the theme.

import { forgetToken } from "./api.js";
import { fill, h, refill } from "./dom.js";
import { live } from "./live.js";
import { choice, link } from "./parts.js";
import { usesLink } from "./signin.js";
import { number } from "./text.js";

const TABS = { overview: "Overview", traffic: "Traffic", sandboxes: "Sandboxes",
  requests: "Requests" };
const STATES = { connecting: "Loading", live: "Live", down: "Offline" };
const THEMES = [["auto", "Auto theme"], ["light", "Light"], ["dark", "Dark"]];

export function applyTheme(theme = localStorage.getItem("weir.theme") ?? "auto") {
  localStorage.setItem("weir.theme", theme);
  document.documentElement.dataset.theme = theme;
}

function signOut() {
  forgetToken();
  location.reload();
}

export function frame() {
  const main = h("main");
  const waiting = h("span.count");
  const state = h("span.state", { role: "status" });
  const notice = h("div.notice", { role: "alert" });
  const tabs = Object.entries(TABS).map(([name, title]) =>
    h("a", { href: link(name), "data-tab": name }, title, name === "requests" && waiting));
  let title = "";

  fill(document.body,
    h("header",
      h("span.brand", h("img", { src: "icon.svg", alt: "" }), "weir"),
      h("nav", { "aria-label": "Views" }, tabs),
      h("div.tools", state,
        choice("Theme", THEMES, document.documentElement.dataset.theme, applyTheme),
        !usesLink && h("button", { type: "button", onclick: signOut }, "Sign out"))),
    main, notice);

  return {
    show(view) {
      title = view.title;
      for (const tab of tabs) tab.ariaCurrent = tab.dataset.tab === view.tab ? "page" : null;
      main.dataset.view = view.tab;
      fill(main, view.content);
    },
    tick() {
      const count = live.pending?.length;
      const full = `${count ? `(${count}) ` : ""}${title} · weir`;
      if (document.title !== full) document.title = full;
      refill(waiting, count > 0 && [number(count), !live.pendingIsAll && "+"]);
      state.dataset.state = live.state;
      state.title = live.status ? `weir ${live.status.version}, as ${live.status.actor}` : "";
      refill(state, STATES[live.state]);
      refill(notice, live.state === "down" &&
        [h("strong", "Not live, and trying again: "), live.trouble]);
    },
  };
}
