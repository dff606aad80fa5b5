// The offline report: the viewer over the frames in the file, and the charts.

import { element, setColours } from "./dom.js";
import { Viewer } from "./viewer.js";

const content = JSON.parse(document.getElementById("content").textContent);
const thumbnails = [...document.querySelectorAll(".frames button")];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const themeName = () => (prefersDark.matches ? "dark" : "light");

async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function startViewer(host) {
  const root = host.attachShadow({ mode: "open" });
  root.append(element("style", {}, content.viewerStyle));
  let [current, bytes] = [0, null];
  const viewer = new Viewer(root, content.design, () => bytes);
  const show = async (index) => {
    current = index;
    thumbnails.forEach((button, at) => button.setAttribute("aria-current", at === index));
    const inflated = await inflate(thumbnails[index].dataset.blob);
    if (index !== current) return;
    bytes = inflated;
    const scenes = [content.scenes[index]];
    viewer.receive({
      scenes,
      state: content.state,
      steps: thumbnails.length > 1,
      presenting: false,
    });
  };
  viewer.report = (event, value) => {
    if (event === "step") show((current + value + thumbnails.length) % thumbnails.length);
  };
  thumbnails.forEach((button, index) =>
    button.addEventListener("click", () => {
      show(index);
      host.scrollIntoView({ block: "nearest", behavior: "smooth" });
    }),
  );
  show(0);
  return viewer;
}

const frameViewer = thumbnails.length ? startViewer(document.getElementById("viewer")) : null;

function applyTheme() {
  const name = themeName();
  document.documentElement.style.colorScheme = name;
  setColours(document.documentElement, content.design.themes[name]);
  frameViewer?.setTheme(name);
}

function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.dataset.themes)[themeName()];
    layout.font = { ...layout.font, family: getComputedStyle(chart).fontFamily };
    Plotly.react(chart, data, layout, { responsive: true, displaylogo: false });
  }
}

applyTheme();
prefersDark.addEventListener("change", applyTheme);
const plotly = await inflate(document.getElementById("plotly").textContent);
document.head.append(element("script", {}, new TextDecoder().decode(plotly)));
drawCharts();
prefersDark.addEventListener("change", drawCharts);
