// Deciding on, drawing and finding a detection's boxes. They come sorted by falling best score.

import { clamp } from "./dom.js";

const DASHES = [5, 4];

function corners(array, index) {
  return array.subarray(4 * index, 4 * index + 4);
}

/** Every box with its class set at this stop of α. A box with an empty set is dropped. */
function decideBoxes(boxes, stop) {
  const [count, classes] = [boxes.xyxy.length / 4, boxes.classes.length];
  return Array.from({ length: count }, (_, index) => {
    const scores = boxes.scores.subarray(index * classes, (index + 1) * classes);
    const order = [...scores.keys()].sort((first, second) => scores[second] - scores[first]);
    const candidates = boxes.topClassOnly ? order.slice(0, 1) : order;
    return {
      index,
      scores,
      top: order[0],
      set: boxes.cutoffs ? candidates.filter((each) => scores[each] >= boxes.cutoffs[stop]) : [],
      xyxy: corners(boxes.xyxy, index),
      outer: boxes.outer && corners(boxes.outer, stop * count + index),
    };
  });
}

/** What the chosen layers show: `strong` and `dropped` boxes, true `objects`, and a `note`. */
export function shownBoxes(boxes, { stop, layers }) {
  const all = decideBoxes(boxes, stop);
  const unranked = !boxes.cutoffs || boxes.keepsEveryBox[stop];
  const strong = unranked ? all.slice(0, boxes.few) : all.filter((box) => box.set.length);
  const objects = boxes.objects.xyxy.map((xyxy, index, { length }) => ({
    xyxy,
    name: boxes.classes[boxes.objects.classes[index]],
    missed: Boolean(boxes.missed?.[stop * length + index]),
  }));
  return {
    strong: layers.has("boxes") ? strong : [],
    dropped: layers.has("dropped") && boxes.cutoffs ? all.filter((box) => !box.set.length) : [],
    objects: objects.filter(
      (each) => layers.has("true-boxes") || (each.missed && layers.has("missed")),
    ),
    note: unranked && layers.has("boxes") ? boxes.fewNote : "",
  };
}

function boxLabel({ classes }, { set, top }) {
  const names = (set.length ? set : [top]).map((index) => classes[index]);
  return names.slice(0, 2).join("/") + (names.length > 2 ? ` +${names.length - 2}` : "");
}

export function drawBoxes(context, boxes, shown, { design, viewport, layers, type }) {
  const outline = (xyxy, colour, weight, dashes = []) => {
    const rectangle = viewport.toStage(xyxy).map(Math.round);
    context.setLineDash(dashes);
    context.lineWidth = weight * (type.size / 11);
    context.strokeStyle = colour;
    context.strokeRect(...rectangle);
  };
  const labels = [];
  context.globalAlpha = 0.6;
  for (const box of shown.dropped) outline(box.xyxy, design.dropped, 1, [2, 3]);
  context.globalAlpha = 1;
  for (const box of shown.strong.toReversed()) {
    const colour = boxes.colours[box.top];
    if (box.outer) outline(box.outer, colour, 1, DASHES);
    outline(box.xyxy, `${design.ink}70`, 4);
    outline(box.xyxy, colour, 2);
    labels.unshift([box.xyxy, boxLabel(boxes, box), colour, boxes.inks[box.top]]);
  }
  for (const object of shown.objects) {
    if (object.missed && layers.has("missed")) {
      outline(object.xyxy, design.paper, 6);
      outline(object.xyxy, design.error, 4);
      labels.unshift([object.xyxy, `missed ${object.name}`, design.error, design.paper]);
    } else {
      outline(object.xyxy, `${design.ink}70`, 4);
      outline(object.xyxy, design.paper, 2, DASHES);
    }
  }
  context.setLineDash([]);
  drawLabels(context, labels, viewport, type);
}

/** Earlier labels win, and one that would cover another is left to the tooltip. */
function drawLabels(context, labels, viewport, type) {
  const taken = [];
  const height = Math.round(type.size * 1.35);
  context.font = `600 ${type.size}px ${type.family}`;
  context.textBaseline = "middle";
  for (const [xyxy, text, colour, ink] of labels) {
    const [x, y, across, down] = viewport.toStage(xyxy).map(Math.round);
    if (x > viewport.stage[0] || y > viewport.stage[1] || x + across < 0 || y + down < 0) continue;
    const width = context.measureText(text).width + 8;
    const [left, top] = [clamp(x - 1, 0, viewport.stage[0] - width), Math.max(0, y - height)];
    const covers = (other) =>
      left < other.right && other.left < left + width && Math.abs(top - other.top) < height;
    if (taken.some(covers)) continue;
    taken.push({ left, top, right: left + width });
    context.fillStyle = colour;
    context.fillRect(left, top, width, height);
    context.fillStyle = ink;
    context.fillText(text, left + 4, top + height / 2 + 0.5);
  }
}

/** The smallest box or object under a point of the frame. */
export function boxAt(shown, [x, y]) {
  const area = ({ xyxy }) => (xyxy[2] - xyxy[0]) * (xyxy[3] - xyxy[1]);
  const holds = ({ xyxy }) => xyxy[0] <= x && x <= xyxy[2] && xyxy[1] <= y && y <= xyxy[3];
  const smallest = (found) => found.filter(holds).sort((a, b) => area(a) - area(b))[0];
  return smallest([...shown.objects, ...shown.strong]) ?? smallest(shown.dropped);
}
