// The report: one viewer over the views that report_views.py drew. The #fragment names the view.

import { unpack } from "./blob.js";
import { setColours, setText } from "./dom.js";
import { asset, content, styledRoot, whenNear } from "./report_assets.js";
import { Findings } from "./report_findings.js";
import { Viewer } from "./viewer.js";

const TOUR_KEYS = { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1 };
const USUAL_SEVERITY = "3";
const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const views = new Map(content.views);
const [firstName] = views.keys();
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const reportViewer = new Viewer(styledRoot("viewer"), content.design);
const findings = new Findings();
/** The view that was last asked for, and the one on screen. */
let askedName, shownName;
/** For the views that have no state of their own. */
let readersState = content.state;

const isStep = (name) => name.startsWith("tour-");

function positionOf(name) {
  const { weather = "clear", mode } = views.get(name);
  const [kind, severity] = weather.split(":");
  return { kind, severity, mode };
}

/** The position with this switch set that changes the others least. */
function switchedTo(switchName, value) {
  const now = positionOf(shownName ?? firstName);
  const likeness = (name) => {
    const { kind, severity, mode } = positionOf(name);
    const keepsSeverity = severity === (now.severity ?? USUAL_SEVERITY);
    return 4 * (kind === now.kind) + 2 * (mode === now.mode) + keepsSeverity;
  };
  return [...views.keys()]
    .filter((name) => name.includes("/") && positionOf(name)[switchName] === value)
    .reduce((best, name) => (likeness(name) > likeness(best) ? name : best));
}

function markControls(name) {
  const [position, part] = [positionOf(name), isStep(name) ? "tour" : "explore"];
  for (const node of all("[data-part]")) node.hidden = node.dataset.part !== part;
  for (const node of all("[data-step]")) node.hidden = node.dataset.step !== name;
  for (const node of all("[data-tab]")) node.setAttribute("aria-current", node.dataset.tab === part);
  for (const node of all("[data-view]:not([data-tab])")) {
    node.setAttribute("aria-current", node.dataset.view === name);
  }
  for (const button of all("[data-switch]")) {
    const { switch: switchName, value } = button.dataset;
    button.setAttribute("aria-pressed", position[switchName] === value);
    if (switchName === "severity") {
      button.disabled = positionOf(switchedTo(switchName, value)).kind !== position.kind;
    }
  }
}

async function sceneOf(key) {
  const scene = unpack(await asset(key));
  const extras = Object.entries(scene.extras).map(([name, extra]) => [name, () => asset(extra)]);
  return { ...scene, extras: Object.fromEntries(extras) };
}

/** The words and switches change with the picture, so that they never describe another. */
async function showView(name) {
  askedName = name;
  const view = views.get(name);
  document.body.setAttribute("aria-busy", true);
  const scenes = await Promise.all(view.scenes.map(sceneOf)).catch(() => null);
  if (name !== askedName) return;
  document.body.removeAttribute("aria-busy");
  byId("failure").hidden = Boolean(scenes);
  if (!scenes) return;
  shownName = name;
  markControls(name);
  setText(byId("about"), view.about);
  byId("viewer").hidden = !scenes.length;
  if (!scenes.length) return;
  const state = (reportViewer.state = view.state ?? readersState);
  const steps = !isStep(name) && all(".thumbnail").length > 1;
  reportViewer.receive({ scenes, state, steps, focus: view.focus, presenting: false });
}

function go(name) {
  history.replaceState(null, "", `#${name}`);
  return showView(name);
}

function stepThrough(buttons, steps, around) {
  const names = buttons.map((each) => each.dataset.view);
  const at = Math.max(names.indexOf(askedName), 0) + steps;
  const name = names[around ? (at + names.length) % names.length : at];
  if (name) go(name);
}

function followFragment() {
  const name = location.hash.slice(1);
  return showView(views.has(name) ? name : firstName);
}

function applyTheme() {
  const name = prefersDark.matches ? "dark" : "light";
  document.documentElement.style.colorScheme = name;
  setColours(document.documentElement, content.design.themes[name]);
  reportViewer.setTheme(name);
  findings.setTheme(name);
}

function loadThumbnail(button) {
  const show = (jpeg) => {
    button.querySelector("img").src = URL.createObjectURL(new Blob([jpeg], { type: "image/jpeg" }));
  };
  // The button works without it.
  asset(views.get(button.dataset.view).thumbnail).then(show, () => {});
}

reportViewer.state = readersState;
reportViewer.painted = (_, stop) => {
  const view = views.get(shownName);
  if (view.findings) {
    setText(document.querySelector(`[data-step="${shownName}"] .finding`), view.findings[stop]);
  }
  if (view.state) return;
  readersState = reportViewer.state;
  findings.show(readersState.alpha);
};
reportViewer.report = (event, value) => {
  if (event === "step") stepThrough(all(".thumbnail"), value, true);
  else findings.commit();
};
findings.moved = (alpha) => {
  readersState = { ...readersState, alpha };
  if (shownName && !views.get(shownName).state) reportViewer.change({ alpha });
};
for (const button of all("[data-view], [data-switch], #next")) {
  button.addEventListener("click", () => {
    const { view, switch: switchName, value } = button.dataset;
    if (button.id === "next") stepThrough(all(".steps [data-view]"), 1);
    else go(view ?? switchedTo(switchName, value));
    if (button.matches(".thumbnail")) byId("viewer").scrollIntoView({ block: "nearest" });
  });
}
function walkTour(event) {
  const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
  if (modified || event.defaultPrevented || !isStep(askedName) || !(event.key in TOUR_KEYS)) return;
  // A slider keeps its arrows, but never a clicker's keys.
  if (event.key.startsWith("Arrow") && event.composedPath()[0].matches?.("input, canvas")) return;
  event.preventDefault();
  event.stopPropagation();
  stepThrough(all(".steps [data-view]"), TOUR_KEYS[event.key]);
}
addEventListener("keydown", walkTour, { capture: true });
addEventListener("hashchange", followFragment);
prefersDark.addEventListener("change", applyTheme);
applyTheme();
await followFragment();
// All else waits for the first picture.
for (let tries = 0; !reportViewer.node.dataset.frame && tries < 40; tries++) {
  await new Promise((resolve) => setTimeout(resolve, 50));
}
for (const button of all(".thumbnail")) {
  if (content.folder) whenNear(button, () => loadThumbnail(button));
  else loadThumbnail(button);
}
findings.awaitReader();
