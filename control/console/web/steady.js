// Guards a button that opens or ends something against a click that was meant for whatever was in
// its place a moment ago. It works only once it has been on the page, unmoved, for SETTLE_MS.

const SETTLE_MS = 700;
const places = new WeakMap();

// Where it is in the page, however far that is scrolled, and what it would do.
function placeOf(button) {
  const { left, top } = button.getBoundingClientRect();
  const scrolled = button.closest("main")?.scrollTop ?? 0;
  return [Math.round(left), Math.round(top + scrolled), button.dataset.subject].join();
}

function check(button) {
  const place = placeOf(button), time = performance.now();
  if (places.get(button)?.place !== place) places.set(button, { place, time });
  const settled = time - places.get(button).time >= SETTLE_MS;
  button.ariaDisabled = String(!settled);
  return settled;
}

// The press counts, and not only the release.
export function steady(button) {
  let pressedEarly = false;
  button.classList.add("steady");
  button.ariaDisabled = "true";
  button.addEventListener("pointerdown", () => (pressedEarly = !check(button)));
  button.addEventListener("click", (event) => {
    if (!check(button) || pressedEarly) event.stopImmediatePropagation();
    pressedEarly = false;
  }, { capture: true });
  return button;
}

export const tickSteady = () => document.querySelectorAll(".steady").forEach(check);
