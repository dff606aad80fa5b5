// The viewer as a Streamlit component. Streamlit calls this again for new data or a new theme.

import { unpack } from "./blob.js";
import { setText } from "./dom.js";
import { Viewer } from "./viewer.js";

const mounted = new WeakMap();

/**
 * Python redraws the page's own risk curves when α is released. Until then their marker is moved
 * in the drawing, since Plotly would take longer over it than the whole picture does.
 */
function moveMarkers([{ measured }], stop, alphas) {
  for (const [task, { markers }] of Object.entries(measured)) {
    const chart = document.querySelector(`.st-key-risk-coverage-of-${task} .js-plotly-plot`);
    const marker = chart?.querySelector(".scatterlayer .point");
    if (!marker || !markers[stop]) continue;
    const [{ xaxis, yaxis }, [x, risk]] = [chart._fullLayout, markers[stop]];
    marker.setAttribute("transform", `translate(${xaxis.l2p(x)},${yaxis.l2p(risk)})`);
    setText([...chart.querySelectorAll(".legendtext")].at(-1), `α = ${alphas[stop]}`);
  }
}

function mount(parent, design) {
  const viewer = new Viewer(parent, design);
  viewer.painted = (scenes, stop) => moveMarkers(scenes, stop, design.alphas);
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
  const message = unpack(data);
  const viewer = mounted.get(parentElement) ?? mount(parentElement, message.design);
  parentElement.host.style.color = "var(--st-text-color)";
  viewer.report = setTriggerValue;
  viewer.setTheme(isDark(parentElement.host) ? "dark" : "light");
  // Calls that waited together for this script to load can come in any order.
  const date = new DataView(new Uint8Array(data.slice(-8)).buffer).getFloat64(0, true);
  if (date >= (viewer.date ?? 0)) {
    viewer.date = date;
    viewer.receive(message);
  }
  return () => parentElement.isConnected || viewer.lifetime.abort();
}
