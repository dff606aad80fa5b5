// The offline report: the viewer over the frames in the file, and findings that follow its α.

import { AlphaSlider } from "./alpha.js";
import { inflate, unpack } from "./blob.js";
import { element, setColours } from "./dom.js";
import { Viewer } from "./viewer.js";

const { design, state, viewerStyle } = JSON.parse(document.getElementById("content").textContent);
const thumbnails = [...document.querySelectorAll(".frames button")];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const themeName = () => (prefersDark.matches ? "dark" : "light");
/** For each drawn chart with a marker: its `places`, and the `alpha` that it shows. */
const markedCharts = new Map();

async function embedded(base64) {
  const response = await fetch(`data:application/octet-stream;base64,${base64}`);
  return inflate(await response.blob());
}

function styledRoot(id) {
  const root = document.getElementById(id).attachShadow({ mode: "open" });
  root.append(element("style", {}, viewerStyle));
  return root;
}

function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

function moveMarkers(isDue = () => true) {
  const { alpha } = findings.state;
  for (const [chart, marker] of markedCharts) {
    if (marker.alpha === alpha || !isDue(chart)) continue;
    marker.alpha = alpha;
    const [x, y] = marker.places[design.alphas.indexOf(alpha)] ?? [];
    Plotly.restyle(chart, { x: [[x]], y: [[y]], name: `α = ${alpha}` }, chart.data.length - 1);
  }
}

/** All below the viewer, with a slider of its own. Charts out of view wait for its release. */
const findings = {
  design,
  state: {},
  change({ alpha }) {
    if (alpha === this.state.alpha) return;
    this.state = { alpha };
    findingsSlider.paint({ alpha, stop: design.alphas.indexOf(alpha) });
    for (const node of document.querySelectorAll("[data-alpha]")) {
      node.hidden = Number(node.dataset.alpha) !== alpha;
    }
    if (frameViewer && frameViewer.state.alpha !== alpha) frameViewer.change({ alpha });
    requestAnimationFrame(() => moveMarkers(isInView));
  },
  commit() {
    moveMarkers();
    frameViewer?.commit();
  },
};

function startViewer(root) {
  const viewer = new Viewer(root, design);
  let current;
  const show = async (index) => {
    current = index;
    thumbnails.forEach((button, at) => button.setAttribute("aria-current", at === index));
    const scenes = [unpack(await embedded(thumbnails[index].dataset.blob))];
    const steps = thumbnails.length > 1;
    if (index === current) viewer.receive({ scenes, state, steps, presenting: false });
  };
  viewer.state = state;
  viewer.painted = (_, stop) => findings.change({ alpha: design.alphas[stop] });
  viewer.report = (event, value) => {
    if (event === "step") show((current + value + thumbnails.length) % thumbnails.length);
    else moveMarkers();
  };
  thumbnails.forEach((button, index) =>
    button.addEventListener("click", () => {
      show(index);
      root.host.scrollIntoView({ block: "nearest", behavior: "smooth" });
    }),
  );
  show(0);
  return viewer;
}

function applyTheme() {
  const name = themeName();
  document.documentElement.style.colorScheme = name;
  setColours(document.documentElement, design.themes[name]);
  frameViewer?.setTheme(name);
}

async function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout, places } = JSON.parse(chart.dataset.themes)[themeName()];
    layout.font = { ...layout.font, family: getComputedStyle(chart).fontFamily };
    chart.style.height = `${layout.height}px`;
    await Plotly.react(chart, data, layout, { responsive: true, displaylogo: false });
    if (places) markedCharts.set(chart, { places });
    moveMarkers();
    // The viewer stays usable meanwhile.
    await new Promise((resolve) => setTimeout(resolve));
  }
}

const frameViewer = thumbnails.length ? startViewer(styledRoot("viewer")) : null;
const findingsSlider = new AlphaSlider(findings);
styledRoot("alpha").append(element("div", { class: "viewer" }, findingsSlider.node));
findings.change(state);
applyTheme();
prefersDark.addEventListener("change", applyTheme);
const plotly = await embedded(document.getElementById("plotly").textContent);
document.head.append(element("script", {}, new TextDecoder().decode(plotly)));
prefersDark.addEventListener("change", drawCharts);
drawCharts();
