// What the colours in view mean.

import { element, swatch } from "./dom.js";

const SMALLEST_SHARE = 0.001;

function fillEntries(shown, { fill, design }) {
  const segmented = shown.filter(({ counts }) => counts?.some(Boolean));
  if (!segmented.length) return [];
  if (fill === "entropy") {
    const highest = segmented[0].scene.pixels.highestEntropy.toFixed(2);
    return [
      { colours: design.ramp, label: `entropy from 0 to ${highest} nats, on a square-root scale` },
    ];
  }
  if (fill === "set-size") {
    return design.setSizes.map((colour, index, { length }) => ({
      colours: [colour],
      label: index ? `${index + 1}${index + 1 < length ? "" : " or more"} classes` : "1 class",
    }));
  }
  return segmented
    .flatMap(({ scene: { pixels }, counts }) => {
      const total = counts.reduce((sum, count) => sum + count);
      const share = (index) => counts[index] / total;
      return pixels.classes.map((label, at) => ({
        colours: [pixels.colours[at]],
        label,
        share: share(at),
      }));
    })
    .filter(({ share }) => share >= SMALLEST_SHARE)
    .sort((first, second) => second.share - first.share);
}

/** Each entry has a `label`, and `colours`: one, or a ramp. Larger classes come first. */
export function legendEntries(shown, view) {
  const ofBoxes = shown.flatMap(({ scene, boxes }) =>
    (boxes ? [...boxes.strong, ...boxes.faint] : []).map(({ top }) => ({
      colours: [scene.boxes.colours[top]],
      label: scene.boxes.classes[top],
    })),
  );
  const entries = [...fillEntries(shown, view), ...ofBoxes];
  return [...new Map(entries.map((entry) => [entry.label + entry.colours[0], entry])).values()];
}

export class Legend {
  node = element("div", { class: "legend", role: "list", "aria-label": "Legend" });
  #described = "";

  paint(shown, view) {
    const entries = legendEntries(shown, view);
    const described = entries.map(({ label, colours }) => label + colours[0]).join();
    if (described === this.#described) return;
    this.#described = described;
    this.node.replaceChildren(
      ...entries.map(({ colours, label }) => {
        const isRamp = colours.length > 1;
        const key = swatch(isRamp ? `linear-gradient(to right, ${colours})` : colours[0]);
        key.classList.toggle("ramp", isRamp);
        return element("span", { role: "listitem" }, key, label);
      }),
    );
  }
}
