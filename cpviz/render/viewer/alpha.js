// The α slider. It repaints while it is dragged, and tells Python when it is released.

import { element, setSlider, setText } from "./dom.js";

const ALPHA_HELP = "The share of errors that you accept. A lower α asks for more caution.";
const LABELLED_ALPHAS = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5];

export class AlphaSlider {
  #value = element("output");

  constructor(viewer) {
    const { alphas } = viewer.design;
    this.input = element("input", {
      type: "range",
      min: 0,
      max: alphas.length - 1,
      "aria-label": "α",
      title: ALPHA_HELP,
      input: () => viewer.change({ alpha: alphas[this.input.value] }),
      change: () => viewer.commit(),
      // After a drag, the arrow keys go back to stepping through frames.
      pointerup: () => setTimeout(() => this.input.blur()),
    });
    const ticks = LABELLED_ALPHAS.map((alpha) => {
      const tick = element("span", {}, String(alpha));
      tick.style.left = `${(100 * alphas.indexOf(alpha)) / (alphas.length - 1)}%`;
      return tick;
    });
    const scale = element("div", { class: "ticks", "aria-hidden": true }, ...ticks);
    this.node = element(
      "div",
      { class: "alpha" },
      element("span", { class: "label", title: ALPHA_HELP }, "Accepted error", this.#value),
      element("div", { class: "track" }, this.input, scale),
    );
  }

  paint({ stop, alpha }) {
    setSlider(this.input, stop);
    this.input.setAttribute("aria-valuetext", alpha.toFixed(2));
    setText(this.#value, `α = ${alpha.toFixed(2)}`);
  }
}
