// Walks the Tour with a clicker's keys, ahead of whichever control has the focus.

const ALWAYS = { PageDown: 1, PageUp: -1 };
const PRESENTING = { ArrowRight: 1, ArrowDown: 1, " ": 1, ArrowLeft: -1, ArrowUp: -1 };
const TYPING = `textarea, input:is([type="text"], [role="combobox"]), [role="listbox"]`;
let lifetime;
/** The step that the keys asked for, until the page shows it. Quick presses count from it. */
let asked = null;

export default function ({ data: { step, last, all }, parentElement, setTriggerValue }) {
  lifetime?.abort();
  const own = (lifetime = new AbortController());
  if (asked === step) asked = null;

  function press(event) {
    if (!parentElement.isConnected) return own.abort();
    const move = ALWAYS[event.key] ?? (all ? PRESENTING[event.key] : 0);
    const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (!move || modified || event.composedPath()[0].closest?.(TYPING)) return;
    // Space clicks a button when it is released.
    event.preventDefault();
    event.stopImmediatePropagation();
    const next = (asked ?? step) + move;
    if (event.type === "keyup" || event.repeat || next < 1 || next > last) return;
    setTriggerValue("message", (asked = next));
  }
  const settings = { signal: own.signal, capture: true };
  for (const name of ["keydown", "keyup"]) addEventListener(name, press, settings);
  for (const name of ["pointerdown", "popstate"]) {
    addEventListener(name, () => (asked = null), settings);
  }
}
