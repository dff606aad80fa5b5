// The viewer as a Streamlit component. Streamlit calls this again for new data or a new theme.

import { SHELF_EVENT, findBlob } from "./shelf.js";
import { Viewer } from "./viewer.js";

const mounted = new WeakMap();

function mount(parent, design) {
  const viewer = new Viewer(parent, design, findBlob);
  addEventListener(SHELF_EVENT, () => viewer.load(), { signal: viewer.lifetime.signal });
  mounted.set(parent, viewer);
  return viewer;
}

function isDark(host) {
  const [red, green, blue] = getComputedStyle(host)
    .color.match(/[\d.]+/g)
    .map(Number);
  return red + green + blue > 384;
}

export default function ({ data, parentElement, setTriggerValue }) {
  const viewer = mounted.get(parentElement) ?? mount(parentElement, data.design);
  parentElement.host.style.color = "var(--st-text-color)";
  viewer.report = setTriggerValue;
  viewer.setTheme(isDark(parentElement.host) ? "dark" : "light");
  viewer.receive(data);
  return () => parentElement.isConnected || viewer.lifetime.abort();
}
