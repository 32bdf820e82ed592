// A long list, newest first, of which only the rows in sight exist. It is one stop for the Tab key;
// the arrow keys move through it, and Enter opens a row.

import { h } from "./dom.js";

const SPARE_ROWS = 4;
const POINTING_MS = 3000; // a pointer that has rested for longer holds nothing

const idOf = (item) => `row-${item.seq}`;

export class WindowedList {
  #items = []; // oldest first
  #rows = new Map();
  #active = null;
  #pointedAt = -Infinity;
  #sheet = h("div.sheet");

  constructor(label, makeRow, open) {
    this.makeRow = makeRow;
    this.open = open;
    this.element = h("div.window", { role: "listbox", tabindex: 0, "aria-label": label,
      onscroll: () => this.draw(), onkeydown: (event) => this.#onKey(event),
      onpointermove: () => (this.#pointedAt = performance.now()),
      onpointerleave: () => (this.#pointedAt = -Infinity),
      onblur: () => this.#activate(document.querySelector("dialog") ? this.#active : null) },
    this.#sheet);
  }

  get length() {
    return this.#items.length;
  }

  // Whether someone is reading it, so that new rows would move what they look at.
  get isHeld() {
    return this.length > 0 && (this.element.scrollTop > 0 || this.#active !== null ||
      performance.now() - this.#pointedAt < POINTING_MS);
  }

  get #rowHeight() {
    return parseFloat(getComputedStyle(this.element).getPropertyValue("--row")) || 1;
  }

  release() {
    this.#activate(null);
    this.element.scrollTop = 0;
  }

  clear() {
    this.#items = [];
    this.release();
  }

  add(items, most) {
    if (items.length) this.#items = this.#items.concat(items).slice(-most);
  }

  draw() {
    const height = this.#rowHeight;
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / height) - SPARE_ROWS);
    const end = Math.min(this.length, Math.ceil((scrollTop + clientHeight) / height) + SPARE_ROWS);
    const rows = new Map();
    for (let index = first; index < end; index++) {
      const item = this.#items.at(-1 - index);
      const row = this.#rows.get(item) ?? this.#newRow(item);
      row.style.top = `${index * height}px`;
      row.ariaSelected = String(index === this.#active);
      [row.ariaPosInSet, row.ariaSetSize] = [index + 1, this.length];
      rows.set(item, row);
    }
    const same = rows.size === this.#rows.size && [...rows.keys()].every((k) => this.#rows.has(k));
    if (!same) this.#sheet.replaceChildren(...rows.values());
    this.#rows = rows;
    this.#sheet.style.height = `${this.length * height}px`;
  }

  #newRow(item) {
    const row = this.makeRow(item);
    Object.assign(row, { id: idOf(item), role: "option" });
    row.addEventListener("click", () => this.open(item));
    return row;
  }

  #activate(index) {
    this.#active = index;
    if (index === null) this.element.removeAttribute("aria-activedescendant");
    else this.element.setAttribute("aria-activedescendant", idOf(this.#items.at(-1 - index)));
  }

  #onKey(event) {
    const { element } = this;
    const height = this.#rowHeight, page = Math.floor(element.clientHeight / height);
    const at = this.#active ?? Math.ceil(element.scrollTop / height) - 1;
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page,
      Home: 0, End: Infinity }[event.key];
    if (to !== undefined && this.length) {
      this.#activate(Math.max(0, Math.min(this.length - 1, to)));
      const top = this.#active * height;
      element.scrollTop = Math.max(Math.min(element.scrollTop, top),
        top + height - element.clientHeight);
    } else if (event.key === "Enter" && this.#active !== null) {
      this.open(this.#items.at(-1 - this.#active));
    } else if (event.key === "Escape") {
      this.release();
    } else {
      return;
    }
    event.preventDefault();
    this.draw();
  }
}
