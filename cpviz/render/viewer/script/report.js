// The report: one viewer over the views that report_views.py drew. The #fragment names the view.

import { unpack } from "./blob.js";
import { setColours, setText } from "./dom.js";
import { asset, content, styledRoot, whenNear } from "./report_assets.js";
import { Findings } from "./report_findings.js";
import { linkedState, writeLink } from "./report_link.js";
import { Viewer } from "./viewer.js";

const TOUR_KEYS = { ArrowLeft: -1, PageUp: -1, ArrowRight: 1, PageDown: 1 };
const USUAL_SEVERITY = "3";
const PARTS_OF_A_VIEW = { frame: "frame", kind: "weather", severity: "severity", mode: "mode" };
/** Browsers refuse to rewrite the address at the pace of a drag. */
const LINK_MILLISECONDS = 200;
const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const views = new Map(content.views);
const [firstName] = views.keys();
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const fitsSlides = matchMedia("(width >= 60rem) and (height >= 34rem)");
const reportViewer = new Viewer(styledRoot("viewer"), content.design);
const findings = new Findings();
/** The view that was last asked for, and the one on screen. */
let askedName, shownName;
/** For the views that have no state of their own. */
let readersState = content.state;
let linking;

const isStep = (name) => name.startsWith("tour-");
const usualState = (name) => views.get(name).state ?? content.state;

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

/** In words, what a move to this view changes beside what was asked for. */
function sideEffects(name, asked) {
  const [from, to] = [shownName, name].map((each) => ({ ...views.get(each), ...positionOf(each) }));
  const changed = Object.entries(PARTS_OF_A_VIEW)
    .filter(([part]) => part !== asked && from[part] && to[part] && from[part] !== to[part])
    .map(([, word]) => word);
  if (!changed.length) return "";
  const list = new Intl.ListFormat("en-GB").format(changed);
  return `The ${list} changed too: the nearest view in this report is ${to.frame} · ${to.setting}.`;
}

function markControls(name) {
  const [position, part] = [positionOf(name), isStep(name) ? "tour" : "explore"];
  document.body.classList.toggle("slide", isStep(name) && fitsSlides.matches);
  // A bookmark has a calibration and an α of its own, even in the opening weather and mode.
  const { setting, state } = views.get(name);
  const differs = Boolean(state) || setting !== views.get(firstName).setting;
  for (const node of all(".scope")) node.classList.toggle("differs", differs);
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
async function showView(name, state, remark = "") {
  askedName = name;
  clearTimeout(linking);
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
  setText(byId("remark"), remark);
  reportViewer.state = scenes[0]?.bare ? { ...state, alpha: view.state.alpha } : state;
  byId("viewer").hidden = !scenes.length;
  if (!scenes.length) return;
  const steps = !isStep(name) && all(".thumbnail").length > 1;
  const slide = document.body.classList.contains("slide");
  const message = { scenes, state: reportViewer.state, steps, slide, focus: view.focus };
  reportViewer.receive({ ...message, presenting: false });
}

/** `asked` is the part that the reader set. Steps and bookmarks name their own setting. */
function go(name, asked = "frame") {
  const { state } = views.get(name);
  writeLink(name, state ?? readersState, usualState(name));
  const exploring = shownName && !isStep(shownName) && !state;
  showView(name, state ?? readersState, exploring ? sideEffects(name, asked) : "");
}

function stepThrough(buttons, steps, around) {
  const names = buttons.map((each) => each.dataset.view);
  const at = Math.max(names.indexOf(askedName), 0) + steps;
  const name = names[around ? (at + names.length) % names.length : at];
  if (name) go(name);
}

function followLink(link) {
  const [linked, query] = new URL(link).hash.slice(1).split("?");
  const name = views.has(linked) ? linked : firstName;
  return showView(name, linkedState(query, usualState(name)));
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
  if (askedName === shownName) {
    const relink = () => writeLink(shownName, reportViewer.state, usualState(shownName));
    clearTimeout(linking);
    linking = setTimeout(relink, LINK_MILLISECONDS);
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
    else go(view ?? switchedTo(switchName, value), switchName);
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
addEventListener("hashchange", ({ newURL }) => followLink(newURL));
fitsSlides.addEventListener("change", () => {
  if (askedName === shownName && isStep(shownName)) showView(shownName, reportViewer.state);
});
prefersDark.addEventListener("change", applyTheme);
applyTheme();
await followLink(location.href);
// All else waits for the first picture.
for (let tries = 0; !reportViewer.node.dataset.frame && tries < 40; tries++) {
  await new Promise((resolve) => setTimeout(resolve, 50));
}
for (const button of all(".thumbnail")) {
  if (content.folder) whenNear(button, () => loadThumbnail(button));
  else loadThumbnail(button);
}
findings.awaitReader();
