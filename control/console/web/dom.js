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

function patchAttributes(element, model) {
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) === value) continue;
    if (name === "style") element.style.cssText = value; // the CSP refuses it as an attribute
    else element.setAttribute(name, value);
  }
}

function patchChildren(element, model) {
  const wanted = [...model.childNodes];
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = element.childNodes[index];
    if (!old) element.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName || node instanceof Text) old.replaceWith(node);
    else {
      patchAttributes(old, node);
      patchChildren(old, node);
    }
  });
}

// Like fill(), but it changes only what differs, so that a click, the focus and a selection outlast
// it. The children must have no listeners.
export const refill = (element, ...children) =>
  patchChildren(element, fill(element.cloneNode(), children));
