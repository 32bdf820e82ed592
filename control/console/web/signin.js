// Getting a token: for the ticket in the link of `weir console`, or from a person on the TLS port.

import { call, hasToken, setToken } from "./api.js";
import { fill, h } from "./dom.js";
import { trouble } from "./parts.js";

export const usesLink = location.protocol === "http:";
export const ticketInLink = () => new URLSearchParams(location.hash.slice(1)).get("ticket");

function show(...content) {
  fill(document.body, h("main.signin", h("img", { src: "icon.svg", alt: "" }), content));
}

function askForLink(message) {
  show(h("h1", "Open the console from its link"), message && trouble(message),
    h("p", "Each link works once. Press Enter where ", h("code", "weir console"),
      " runs to get a new one, or start it again."));
  return new Promise(() => {}); // a new link loads the page again
}

function askForToken(message) {
  const outcome = h("div", message && trouble(message));
  const input = h("input", { type: "password", id: "token", required: true, autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*" });
  return new Promise((resolve) => {
    async function onsubmit(event) {
      event.preventDefault();
      try {
        await call("GET", "/v1/status", undefined, input.value.trim());
        resolve(setToken(input.value.trim()));
      } catch (problem) {
        fill(outcome, trouble(problem.message));
      }
    }
    show(h("h1", "Sign in to weir"),
      h("form", { onsubmit }, h("label", { for: "token" }, "API token"), input,
        h("button.primary", "Sign in")),
      outcome, h("p", "It is one of the tokens in weir's config, and stays in this tab."));
    input.focus();
  });
}

// Resolves once there is a token. `message` says why the last one was dropped.
export async function signIn(message) {
  const ticket = ticketInLink();
  if (ticket) {
    history.replaceState(null, "", "#/");
    try {
      setToken((await call("POST", "session", undefined, ticket)).token);
    } catch (problem) {
      message = problem.message;
    }
  }
  if (!hasToken()) await (usesLink ? askForLink(message) : askForToken(message));
}
