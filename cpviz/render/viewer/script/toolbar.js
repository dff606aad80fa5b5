// The switches for layers, and a row of sliders for their opacities.

import { element, icon, rangeInput, setSlider } from "./dom.js";

/** For each layer: its label, its line of help, and whether a scene has it. */
const LAYERS = {
  prediction: ["Prediction", "The likeliest class of each pixel.", ({ pixels }) => pixels],
  entropy: ["Entropy", "How unsure the model is of each pixel.", ({ extras }) => extras.entropy],
  "set-size": [
    "Set size",
    "How many classes each pixel's set holds.",
    ({ pixels, extras }) => pixels?.cutoffs && extras.grid,
  ],
  truth: ["Truth", "The labelled class of each pixel.", ({ pixels }) => pixels?.truth],
  abstained: [
    "Abstained",
    "Pixels that get no single class at this α.",
    ({ pixels }) => pixels?.code,
  ],
  "silent-errors": [
    "Silent errors",
    "Pixels that get a single class, and a wrong one.",
    ({ pixels }) => pixels?.code && pixels.truth,
  ],
  boxes: [
    "Boxes",
    "Boxes that are retained at this α. Dashes are outer boxes.",
    ({ boxes }) => boxes,
  ],
  dropped: ["Dropped", "Boxes that fall below the threshold.", ({ boxes }) => boxes?.cutoffs],
  "true-boxes": ["Objects", "The labelled objects.", ({ boxes }) => boxes?.matches],
  missed: [
    "Missed",
    "Labelled objects that no retained box covers.",
    ({ boxes }) => boxes?.matches && boxes.cutoffs,
  ],
};

function group(kind, label, ...children) {
  return element("div", { class: kind, role: "group", "aria-label": label }, ...children);
}

function layerSwitch(viewer, layer) {
  const [label, title] = LAYERS[layer];
  const { fills } = viewer.design;
  const click = () => {
    const { layers } = viewer.state;
    const rivals = fills.includes(layer) ? fills : [layer];
    const others = layers.filter((each) => !rivals.includes(each));
    viewer.change({ layers: layers.includes(layer) ? others : [...others, layer] });
    viewer.commit();
  };
  const key = !fills.includes(layer) && element("span", { class: `swatch ${layer}` });
  return element("button", { type: "button", title, click }, key, label);
}

function opacitySlider(viewer, layer) {
  const [label] = LAYERS[layer];
  const input = () => {
    const opacity = Number(slider.value);
    const others = viewer.state.opacities.filter(([each]) => each !== layer);
    const usual = opacity === viewer.design.opacities[layer];
    viewer.change({ opacities: usual ? others : [...others, [layer, opacity]] });
  };
  const title = `Opacity of ${label}`;
  const change = () => viewer.commit();
  const slider = rangeInput({ max: 1, step: 0.05, title, "aria-label": title, input, change });
  return element("label", {}, label, slider);
}

export class Toolbar {
  #controls;
  #fills;
  #painted;

  constructor(viewer) {
    this.#controls = Object.keys(LAYERS).map((layer) => ({
      layer,
      button: layerSwitch(viewer, layer),
      slider: opacitySlider(viewer, layer),
    }));
    const buttons = this.#controls.map(({ button }) => button);
    const { length } = viewer.design.fills;
    this.#fills = group("fills", "Colour pixels by", ...buttons.slice(0, length));
    const marks = group("marks", "Marks", ...buttons.slice(length));
    const sliders = group("opacities", "Opacities", ...this.#controls.map(({ slider }) => slider));
    const expand = (open) => {
      sliders.hidden = !open;
      opener.setAttribute("aria-expanded", open);
    };
    const attributes = {
      class: "opener",
      "aria-label": "Opacity",
      type: "button",
      title: "Set the opacity of each layer that is on.",
      click: () => expand(sliders.hidden),
    };
    const opener = element("button", attributes, icon("sliders"), element("span", {}, "Opacity"));
    expand(false);
    this.node = element("div", { class: "toolbar" }, this.#fills, marks, opener, sliders);
  }

  setScenes(scenes) {
    this.#painted = null;
    for (const { layer, button } of this.#controls) button.hidden = !scenes.some(LAYERS[layer][2]);
    this.#fills.hidden = !scenes.some(({ pixels }) => pixels);
    this.node.hidden = this.#controls.every(({ button }) => button.hidden);
  }

  paint({ design, layers, fill, opacity, looks }) {
    if (looks === this.#painted) return;
    this.#painted = looks;
    for (const { layer, button, slider } of this.#controls) {
      const shows = design.fills.includes(layer) ? layer === fill : layers.has(layer);
      button.setAttribute("aria-pressed", shows);
      slider.hidden = button.hidden || !shows;
      if (!slider.hidden) setSlider(slider.control, opacity[layer]);
    }
  }
}
