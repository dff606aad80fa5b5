// The figures and charts below the viewer. They have a slider of their own, and follow its α.

import { AlphaSlider } from "./alpha.js";
import { element } from "./dom.js";
import { assetText, content, styledRoot, whenNear } from "./report_assets.js";

function isInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

export class Findings {
  design = content.design;
  state = {};
  /** Told of each α that this slider is moved to. */
  moved = () => {};
  #slider = new AlphaSlider(this);
  /** For each drawn chart with a marker: its `places`, and the `alpha` that it shows. */
  #marked = new Map();
  #plotly;
  #theme;

  constructor() {
    styledRoot("alpha").append(element("div", { class: "viewer" }, this.#slider.node));
    this.show(content.state.alpha);
  }

  /** Charts out of view wait for the slider's release. */
  show(alpha) {
    if (alpha === this.state.alpha) return;
    this.state = { alpha };
    this.#slider.paint({ alpha, stop: this.design.alphas.indexOf(alpha) });
    for (const node of document.querySelectorAll("[data-alpha]")) {
      node.hidden = Number(node.dataset.alpha) !== alpha;
    }
    requestAnimationFrame(() => this.commit(isInView));
  }

  change({ alpha }) {
    this.show(alpha);
    this.moved(alpha);
  }

  commit(isDue = () => true) {
    const { alpha } = this.state;
    for (const [chart, marker] of this.#marked) {
      if (marker.alpha === alpha || !isDue(chart)) continue;
      marker.alpha = alpha;
      const [x, y] = marker.places[this.design.alphas.indexOf(alpha)] ?? [];
      Plotly.restyle(chart, { x: [[x]], y: [[y]], name: `α = ${alpha}` }, chart.data.length - 1);
    }
  }

  setTheme(name) {
    this.#theme = name;
    if (this.#plotly) this.#drawCharts();
  }

  /** A site fetches Plotly only for a reader who scrolls to a chart. */
  awaitReader() {
    const start = () => {
      if (this.#plotly) return;
      const install = (code) => document.head.append(element("script", {}, code));
      this.#plotly = assetText(content.plotly).then(install);
      this.#drawCharts();
    };
    for (const chart of document.querySelectorAll(".chart")) {
      if (content.folder) whenNear(chart, start);
      else start();
    }
  }

  async #drawCharts() {
    const charts = [...document.querySelectorAll(".chart")];
    const specs = Promise.all(charts.map((chart) => assetText(chart.dataset.asset)));
    const loaded = await Promise.all([specs, this.#plotly]).catch(() => null);
    for (const [index, chart] of charts.entries()) {
      if (!loaded) {
        chart.textContent = "This chart could not be loaded. Reload the page.";
        continue;
      }
      const { data, layout, places } = JSON.parse(loaded[0][index])[this.#theme];
      layout.font = { ...layout.font, family: getComputedStyle(chart).fontFamily };
      chart.style.height = `${layout.height}px`;
      await Plotly.react(chart, data, layout, { responsive: true, displaylogo: false });
      if (places) this.#marked.set(chart, { places });
      this.commit();
      // The viewer stays usable meanwhile.
      await new Promise((resolve) => setTimeout(resolve));
    }
  }
}
