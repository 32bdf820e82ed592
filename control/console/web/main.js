// Signs in, then shows the view that the address names. A view is {title, tab, content, tick}; it
// draws only in tick(), a few times a second, however fast events come.

import { forgetToken, query, whenSignedOut } from "./api.js";
import { applyTheme, frame } from "./frame.js";
import { startLive } from "./live.js";
import { tickCountdowns } from "./parts.js";
import { signIn, ticketInLink } from "./signin.js";
import { tickSteady } from "./steady.js";
import { overview } from "./views/overview.js";
import { requests } from "./views/requests.js";
import { sandbox } from "./views/sandbox.js";
import { sandboxes } from "./views/sandboxes.js";
import { traffic } from "./views/traffic.js";

const VIEWS = new Map(Object.entries({ overview, traffic, sandboxes, sandbox, requests }));
const TICK_MS = 200;
const FAREWELL = "weir.farewell";

// A view keeps its filters in the address, so that a reload or a bookmark brings them back.
function openView() {
  const [, name, search] = location.hash.match(/^(?:#\/?)?([^?]*)(.*)/);
  const parameters = Object.fromEntries(new URLSearchParams(search));
  const remember = (values) => history.replaceState(null, "", `#/${name}${query(values)}`);
  return (VIEWS.get(name) ?? overview)(parameters, remember);
}

function focusSearch(event) {
  const box = document.querySelector("input.search");
  if (event.key !== "/" || !box || event.target.matches("input, dialog *")) return;
  event.preventDefault();
  box.focus();
}

function run() {
  const page = frame();
  const refresh = startLive();
  let view;

  function tick() {
    refresh();
    page.tick();
    if (document.hidden) return;
    view.tick();
    tickCountdowns();
    tickSteady();
  }
  function navigate() {
    document.querySelector("dialog")?.close();
    page.show((view = openView()));
    document.querySelector("h1").focus();
    tick();
  }
  addEventListener("hashchange", navigate);
  addEventListener("keydown", focusSearch);
  setInterval(tick, TICK_MS);
  navigate();
}

applyTheme();
addEventListener("hashchange", () => ticketInLink() && location.reload());
whenSignedOut((problem) => {
  forgetToken();
  sessionStorage.setItem(FAREWELL, problem.message);
  location.reload();
});
const farewell = sessionStorage.getItem(FAREWELL);
sessionStorage.removeItem(FAREWELL);
await signIn(farewell);
run();
