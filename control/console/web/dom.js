// Building the page. Every string becomes a text node or an attribute; nothing is parsed as markup.

import { visible } from "./text.js";

function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : visible(value));
    }
  }
  return fill(element, children);
}

// Children may be nested in arrays; false, null and undefined stand for nothing.
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

// h("a.quiet", {href}, "text")
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  return furnish(element, attributes, rest);
}

export function svg(tag, attributes, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Like fill(), but it leaves what looks the same, and with it the focus and the selection. A link
// that had the focus has it again.
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (fresh.isEqualNode(element)) return;
  const href = element.contains(document.activeElement) && document.activeElement.href;
  element.replaceChildren(...fresh.childNodes);
  if (href) [...element.querySelectorAll("a")].find((link) => link.href === href)?.focus();
}
