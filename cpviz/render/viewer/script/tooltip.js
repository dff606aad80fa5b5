// What lies under the pointer.

import { boxAt } from "./boxes.js";
import { clamp, element, swatch } from "./dom.js";
import { describePixel } from "./pixels.js";

const MOST_ROWS = 5;
const FEWEST_ROWS = 3;
const GAP = 16;

function heading(title, detail, alarming = false) {
  const verdict = element("b", { class: alarming ? "bad" : "" }, title);
  return element("div", { class: "heading" }, verdict, element("span", {}, detail));
}

function fact(text) {
  return element("div", { class: "fact" }, text);
}

/** The classes in the set and then the likeliest others, each with a bar. */
function classRows({ classes, colours }, values, members, format) {
  const order = [...values.keys()].sort((a, b) => members[b] - members[a] || values[b] - values[a]);
  const size = members.filter(Boolean).length;
  const rows = order.slice(0, clamp(size, FEWEST_ROWS, MOST_ROWS)).map((index) => {
    const bar = element("span", { class: "bar" });
    bar.style.setProperty("--filled", `${100 * values[index]}%`);
    const name = element("span", { class: "name" }, classes[index]);
    const value = element("span", { class: "value" }, format(values[index]));
    const kind = members[index] ? "row member" : "row";
    return element("div", { class: kind }, swatch(colours[index]), name, bar, value);
  });
  return size > MOST_ROWS ? [...rows, fact(`and ${size - MOST_ROWS} more in the set`)] : rows;
}

function pixelSection(scene, point, view) {
  const { pixels } = scene;
  const found = describePixel(scene, point, view);
  const labelled = found.truth >= 0;
  const silent = labelled && Boolean(pixels.code) && !found.abstained && found.truth !== found.top;
  const size = found.members.filter(Boolean).length;
  let verdict = pixels.code ? `Kept as ${pixels.classes[found.top]}` : pixels.classes[found.top];
  if (found.abstained) verdict = size ? `Abstained: a set of ${Math.max(size, 2)}` : "Abstained";
  let truth = pixels.truth ? "Not labelled" : "";
  if (labelled) truth = `True class: ${pixels.classes[found.truth]}`;
  if (silent) truth += " (silent error)";
  else if (labelled && size > 1)
    truth += found.members[found.truth] ? " (in the set)" : " (not in the set)";
  const percent = (value) => (value < 0.001 ? "<0.1%" : `${(100 * value).toFixed(1)}%`);
  return [
    heading(verdict, point.join(", "), silent),
    ...classRows(pixels, found.probabilities, found.members, percent),
    fact(`Entropy: ${found.entropy.toFixed(2)} nats`),
    truth && fact(truth),
  ];
}

function boxSection({ boxes }, box, { stop }) {
  if (!box.scores) {
    return [
      heading(`${box.missed ? "Missed" : "True"} ${box.name}`, "from the labels", box.missed),
    ];
  }
  const members = boxes.classes.map((_, index) => box.set.includes(index));
  const verdict = boxes.cutoffs ? `${box.set.length ? "Retained" : "Dropped"} box` : "Box";
  const score = (value) => (value < 0.01 ? value.toPrecision(2) : value.toFixed(3));
  return [
    heading(verdict, `score ${score(box.scores[box.top])}`),
    ...classRows(boxes, [...box.scores], members, score),
    boxes.cutoffs && fact(`Threshold: ${score(boxes.cutoffs[stop * box.scores.length + box.top])}`),
    boxes.matches && fact(boxes.matches[box.index]),
  ];
}

export class Tooltip {
  #card = element("div", { class: "tooltip", role: "tooltip" });
  #highlight = element("div", { class: "highlight" });
  nodes = [this.#highlight, this.#card];

  hide() {
    for (const node of this.nodes) node.hidden = true;
  }

  /** `point` is on the stage, whose rectangle in the window is `area`. */
  show({ scene, boxes }, point, area, view) {
    const place = view.viewport.toFrame(point);
    const inside = [scene.width, scene.height].every(
      (side, axis) => place[axis] >= 0 && place[axis] < side,
    );
    const box = inside && boxes && boxAt(boxes, place, view.viewport);
    const sections = [
      box && boxSection(scene, box, view),
      inside && scene.pixels?.grid && pixelSection(scene, place.map(Math.floor), view),
    ].filter(Boolean);
    this.#card.replaceChildren(...sections.map((rows) => element("section", {}, ...rows)));
    this.#card.hidden = !sections.length;
    this.#highlight.hidden = !box;
    if (box) {
      const [left, top, width, height] = view.viewport.toStage(box.xyxy).map((each) => `${each}px`);
      Object.assign(this.#highlight.style, { left, top, width, height });
    }
    const [x, y] = [area.left + point[0], area.top + point[1]];
    const { offsetWidth, offsetHeight } = this.#card;
    const fitsRight = x + GAP + offsetWidth < area.right;
    this.#card.style.left = `${Math.max(0, fitsRight ? x + GAP : x - GAP - offsetWidth)}px`;
    this.#card.style.top = `${clamp(y + GAP, 0, innerHeight - offsetHeight - 4)}px`;
  }
}
