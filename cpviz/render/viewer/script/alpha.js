// The α slider. It repaints while it is dragged, and tells Python when it is released.

import { clamp, element, rangeInput, setSlider, setText } from "./dom.js";

const ALPHA_HELP = "The share of errors that you accept. A lower α asks for more caution.";
const LABELLED_ALPHAS = [0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5];
/** The room for the label of a limit, in percent of the track. */
const LABEL_WIDTH = 35;
const KEY_STOPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -5,
  PageUp: 5,
};

/** The track is logarithmic, since a good model only starts to abstain at a small α. */
export class AlphaSlider {
  #value = element("output");
  #limits = element("div", { class: "limits" });

  constructor(viewer) {
    const { alphas } = viewer.design;
    const place = (alpha) =>
      (100 * Math.log(alpha / alphas[0])) / Math.log(alphas.at(-1) / alphas[0]);
    const distance = (alpha) => Math.abs(place(alpha) - this.input.value);
    this.places = alphas.map(place);
    this.input = rangeInput({
      max: 100,
      step: "any",
      "aria-label": "α",
      title: ALPHA_HELP,
      input: () =>
        viewer.change({ alpha: alphas.reduce((a, b) => (distance(b) < distance(a) ? b : a)) }),
      change: () => viewer.commit(),
      keydown: (event) => {
        if (!(event.key in KEY_STOPS)) return;
        event.preventDefault();
        const stop = alphas.indexOf(viewer.state.alpha) + KEY_STOPS[event.key];
        viewer.change({ alpha: alphas[clamp(stop, 0, alphas.length - 1)] });
      },
      keyup: () => viewer.commit(),
      pointerup: () => viewer.commit(),
    });
    const ticks = LABELLED_ALPHAS.map((alpha) => {
      const tick = element("span", {}, String(alpha));
      tick.style.left = `${place(alpha)}%`;
      return tick;
    });
    const scale = element("div", { class: "ticks", "aria-hidden": true }, ...ticks);
    this.node = element(
      "div",
      { class: "alpha" },
      element("span", { class: "label", title: ALPHA_HELP }, "Accepted error", this.#value),
      element("div", { class: "track" }, this.#limits, this.input, scale),
    );
  }

  /** Mark where each calibration stops certifying. Those that stop together share a mark. */
  setScenes(scenes) {
    const limited = scenes.flatMap(({ readouts, caption }) =>
      readouts
        .filter(({ limit }) => limit)
        .map(({ title, limit: { stop, text } }) => ({
          title,
          stop,
          text: scenes[1] ? `${caption}: ${text}` : text,
        })),
    );
    const stops = [...new Set(limited.map(({ stop }) => stop))].sort((a, b) => a - b);
    const places = stops.map((at) => (this.places[at] + (this.places[at + 1] ?? 100)) / 2);
    const marks = stops.map((stop, at) => {
      const own = limited.filter((each) => each.stop === stop);
      const titles = new Set(own.map(({ title }) => title));
      const label = titles.size > 1 ? "Limit of both" : `${own[0].title} limit`;
      const mark = element("span", { title: own.map(({ text }) => text).join("\n") }, label);
      const [place, next] = [places[at], places[at + 1]];
      const roomAfter = (next ?? 100) - place;
      const leftwards = roomAfter < LABEL_WIDTH * (next > 100 - LABEL_WIDTH ? 2 : 1);
      const roomBefore = at ? place - places[at - 1] : Infinity;
      mark.classList.toggle("leftwards", leftwards);
      mark.style.left = `${place}%`;
      if (leftwards) mark.style.maxWidth = `${Math.min(roomBefore, 100)}%`;
      return mark;
    });
    this.#limits.replaceChildren(...marks);
    this.input.setAttribute("aria-description", limited.map(({ text }) => text).join(" "));
  }

  paint({ stop, alpha }) {
    setSlider(this.input, this.places[stop]);
    this.input.setAttribute("aria-valuetext", alpha);
    setText(this.#value, `α = ${alpha}`);
  }
}
