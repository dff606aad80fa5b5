// The switches for layers, and the fill's opacity.

import { element, setSlider } from "./dom.js";

/** For each layer: its label, its line of help, and whether a scene has it. */
const LAYERS = {
  prediction: ["Prediction", "The likeliest class of each pixel.", ({ pixels }) => pixels],
  entropy: ["Entropy", "How unsure the model is of each pixel.", ({ pixels }) => pixels],
  "set-size": [
    "Set size",
    "How many classes each pixel's set holds.",
    ({ pixels }) => pixels?.cutoffs,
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

export class Toolbar {
  #buttons = new Map();

  constructor(viewer) {
    const { fills } = viewer.design;
    for (const [layer, [label, title]] of Object.entries(LAYERS)) {
      const click = () => {
        const { layers } = viewer.state;
        const rivals = fills.includes(layer) ? fills : [layer];
        const others = layers.filter((each) => !rivals.includes(each));
        viewer.change({ layers: layers.includes(layer) ? others : [...others, layer] });
        viewer.commit();
      };
      const key = !fills.includes(layer) && element("span", { class: `swatch ${layer}` });
      this.#buttons.set(layer, element("button", { type: "button", title, click }, key, label));
    }
    this.opacity = element("input", {
      type: "range",
      class: "opacity",
      min: 0,
      max: 1,
      step: 0.05,
      title: "Opacity of the colours",
      "aria-label": "Opacity",
      input: () => viewer.change({ opacity: Number(this.opacity.value) }),
      change: () => viewer.commit(),
    });
    const buttons = [...this.#buttons.values()];
    const group = (kind, label, ...children) =>
      element("div", { class: kind, role: "group", "aria-label": label }, ...children);
    this.fills = group("fills", "Colour pixels by", ...buttons.slice(0, fills.length));
    const marks = group("marks", "Marks", ...buttons.slice(fills.length));
    this.node = element("div", { class: "toolbar" }, this.fills, this.opacity, marks);
  }

  setScenes(scenes) {
    for (const [layer, button] of this.#buttons) button.hidden = !scenes.some(LAYERS[layer][2]);
    this.fills.hidden = this.opacity.hidden = !scenes.some(({ pixels }) => pixels);
  }

  paint({ layers, opacity }) {
    for (const [layer, button] of this.#buttons) {
      button.setAttribute("aria-pressed", layers.has(layer));
    }
    setSlider(this.opacity, opacity);
  }
}
