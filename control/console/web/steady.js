// Guards a button that opens or ends something against a click that was meant for whatever was in
// its place a moment ago. It takes a click only once it has stood in one place for SETTLE_MS. A key
// always works, since the focus follows the button and not its place.

const SETTLE_MS = 600;
const places = new WeakMap();

function check(button) {
  const { left, top } = button.getBoundingClientRect();
  const place = [left, top].map(Math.round).join(), time = performance.now();
  if (places.get(button)?.place !== place) places.set(button, { place, time });
  const settled = time - places.get(button).time >= SETTLE_MS;
  button.classList.toggle("unsettled", !settled);
  return settled;
}

// The press counts, and not only the release.
export function steady(button) {
  let pressedEarly = false;
  button.classList.add("steady", "unsettled");
  button.addEventListener("pointerdown", () => (pressedEarly = !check(button)));
  button.addEventListener("click", (event) => {
    if (event.detail > 0 && (!check(button) || pressedEarly)) event.stopImmediatePropagation();
  }, { capture: true });
  return button;
}

export const tickSteady = () => document.querySelectorAll(".steady").forEach(check);
