// The viewer: it holds the state and the scenes, and keeps its parts in step with them.

import { AlphaSlider } from "./alpha.js";
import { Cards } from "./cards.js";
import { element, iconButton, setColours } from "./dom.js";
import { Legend } from "./legend.js";
import { Player } from "./player.js";
import { FILL_EXTRAS, fetchExtra, lacks, openScene } from "./scene.js";
import { saveSnapshot } from "./snapshot.js";
import { Stage } from "./stage.js";
import { Toolbar } from "./toolbar.js";

const HIGHEST_RATIO = 2;
const SETTLE_MILLISECONDS = 150;
const STEP_KEYS = { ArrowLeft: -1, ArrowRight: 1 };
const TAKES_ARROWS = `input, textarea, select, video, canvas:not([role="img"]), [contenteditable],
  [role="slider"], [role="tab"], [role="radio"], [role="listbox"], [role="menu"], [role="dialog"]`;

/** Equal for states with the same layers and opacities. */
function looksText({ layers, opacities }) {
  return [...layers.toSorted(), ...opacities.toSorted()].join();
}

function stateText(state) {
  return [state.alpha, state.wipe, looksText(state)].join();
}

export class Viewer {
  lifetime = new AbortController();
  /** Told of each "view", "step" and "seek" event, with its value. */
  report = () => {};
  /** Told of each repaint, with the scenes and the stop of α. */
  painted = () => {};
  state;
  #message;
  #shownMessage;
  #opened = new Map();
  #scenes = [];
  #theme;
  #type;
  /** States that were reported and have not come back from Python yet. */
  #inFlight = [];
  #committed;
  #repaintRequest = 0;
  #settling = 0;

  constructor(parent, design) {
    this.design = design;
    this.stage = new Stage(this);
    this.steppers = [
      iconButton("back", "Previous frame (←)", () => this.#step(-1)),
      iconButton("forward", "Next frame (→)", () => this.#step(1)),
    ];
    const save = () => saveSnapshot(this.#scenes, this.#view(), this.#theme);
    const tools = [...this.stage.tools, iconButton("save", "Save this view as PNG", save)];
    this.toolbar = new Toolbar(this);
    this.player = new Player(this);
    this.legend = new Legend();
    this.slider = new AlphaSlider(this);
    this.cards = new Cards();
    this.stage.node.append(element("div", { class: "steppers" }, ...this.steppers));
    this.node = element(
      "div",
      { class: "viewer loading" },
      this.toolbar.node,
      this.stage.node,
      element("div", { class: "footer" }, this.legend.node, ...tools),
      this.player.node,
      this.slider.node,
      this.cards.node,
    );
    setColours(this.node, design);
    parent.append(this.node);
    addEventListener("keydown", (event) => this.#press(event), { signal: this.lifetime.signal });
  }

  setTheme(name) {
    if (this.#theme === this.design.themes[name]) return;
    this.#theme = this.design.themes[name];
    this.node.style.colorScheme = name;
    setColours(this.node, this.#theme);
    this.cards.setScenes(this.#scenes, this.#theme);
    this.repaint();
  }

  /** Take a message from Python. An echo of an earlier release must not move a slider back. */
  receive(message) {
    const text = stateText(message.state);
    const echo = this.#inFlight.indexOf(text);
    if (echo >= 0) this.#inFlight.splice(0, echo + 1);
    else if (!this.#message || text !== stateText(this.#message.state)) {
      this.state = message.state;
      this.#committed = text;
      this.#inFlight = [];
    }
    this.#message = message;
    this.#load(message);
  }

  /** Repaint once the scenes have this extra, if they lack it now. */
  need(extra) {
    for (const scene of this.#scenes.filter((each) => lacks(each, extra))) {
      fetchExtra(scene, extra).then((arrived) => arrived && this.#repaintSoon());
    }
  }

  /** The old scenes stay until the new ones can be painted whole. */
  async #load(message) {
    const open = (scene) => this.#opened.get(scene.key) ?? openScene(scene);
    this.#opened = new Map(message.scenes.map((scene) => [scene.key, open(scene)]));
    const scenes = await Promise.all(
      message.scenes.map(async (sent) => {
        const scene = { ...sent, ...(await this.#opened.get(sent.key)) };
        const extra = FILL_EXTRAS[this.#view().fill];
        if (lacks(scene, extra)) await fetchExtra(scene, extra);
        return scene;
      }),
    );
    if (message !== this.#message) return;
    this.#shownMessage = message;
    this.player.setFilm(message.film);
    this.#scenes = scenes;
    this.node.classList.remove("loading");
    this.node.classList.toggle("presenting", message.presenting);
    this.node.classList.toggle("slide", Boolean(message.slide));
    this.slider.node.hidden = this.cards.node.hidden = scenes[0].bare;
    this.node.dataset.frame = scenes[0].name;
    this.#type = {
      size: message.presenting ? 16 : 11,
      family: getComputedStyle(this.node).fontFamily,
    };
    for (const button of this.steppers) button.hidden = !message.steps;
    const parts = [this.toolbar, this.stage, this.slider, this.cards];
    for (const part of parts) part.setScenes(scenes, this.#theme);
    this.stage.setFocus(message.focus);
    this.repaint();
  }

  change(changes) {
    this.state = { ...this.state, ...changes };
    this.repaint();
  }

  /** Tell Python of the state, unless it has it already. */
  commit() {
    const text = stateText(this.state);
    if (text === this.#committed) return;
    this.#committed = text;
    this.#inFlight.push(text);
    this.report("view", this.state);
  }

  /** While the viewport moves, a dense screen gets drafts, and full sharpness once it rests. */
  repaintMoving() {
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settling = 0;
      this.repaint();
    }, SETTLE_MILLISECONDS);
    this.#repaintSoon();
  }

  repaint() {
    cancelAnimationFrame(this.#repaintRequest);
    this.#repaintRequest = 0;
    if (!this.#scenes.length) return;
    const view = this.#view();
    const { picture } = this.player;
    this.node.classList.toggle("filming", Boolean(picture));
    if (picture) this.stage.paintPicture(picture, view);
    else {
      this.need(FILL_EXTRAS[view.fill]);
      this.stage.paint(this.#scenes, view);
      this.legend.paint(this.stage.shown, view);
    }
    for (const part of [this.toolbar, this.slider, this.cards]) part.paint(view);
    this.painted(this.#scenes, view.stop);
  }

  #repaintSoon() {
    this.#repaintRequest ||= requestAnimationFrame(() => this.repaint());
  }

  /** The state, with all else that drawing it needs. */
  #view() {
    const { design, state } = this;
    return {
      ...state,
      design,
      layers: new Set(state.layers),
      opacity: { ...design.opacities, ...Object.fromEntries(state.opacities) },
      looks: looksText(state),
      fill: design.fills.find((fill) => state.layers.includes(fill)),
      stop: design.alphas.indexOf(state.alpha),
      viewport: this.stage.viewport,
      ratio: Math.min(devicePixelRatio, this.#settling ? 1 : HIGHEST_RATIO),
      type: this.#type,
    };
  }

  #step(frames) {
    if (this.#shownMessage.film) this.player.step(frames);
    else this.report("step", frames);
  }

  #press(event) {
    const [target] = event.composedPath();
    const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    const { steps, film } = this.#shownMessage ?? {};
    if (modified || event.defaultPrevented || target.closest?.(TAKES_ARROWS)) return;
    if (event.key in STEP_KEYS && (steps || film)) this.#step(STEP_KEYS[event.key]);
    else if (event.key === " " && film && !target.closest?.("button, a, summary"))
      this.player.toggle();
    else return;
    event.preventDefault();
  }
}
