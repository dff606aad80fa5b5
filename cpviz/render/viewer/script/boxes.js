// Deciding on, drawing and finding a detection's boxes. They come sorted by falling best score.

import { clamp } from "./dom.js";

const DASHES = [5, 4];
/** How near, on the stage, the pointer must come to a thin outline. */
const REACH = 3;

function corners(array, index) {
  return array.subarray(4 * index, 4 * index + 4);
}

/** Each box, with the `candidates` for its class set, likeliest first. */
function listBoxes(boxes) {
  const classes = boxes.classes.length;
  return Array.from({ length: boxes.xyxy.length / 4 }, (_, index) => {
    const scores = boxes.scores.subarray(index * classes, (index + 1) * classes);
    const candidates = [...scores.keys()].sort((first, second) => scores[second] - scores[first]);
    return { index, scores, candidates, top: candidates[0], xyxy: corners(boxes.xyxy, index) };
  });
}

/** Every box with its class set at this stop of α. A box with an empty set is dropped. */
function decideBoxes(boxes, stop) {
  const isSet = (bit) => Boolean(boxes.sets) && (boxes.sets[bit >> 3] >> (bit & 7)) & 1;
  boxes.listed ??= listBoxes(boxes);
  return boxes.listed.map(({ index, scores, candidates, top, xyxy }, _, { length }) => {
    const set = candidates.filter((each) => isSet((stop * length + index) * scores.length + each));
    const outer = boxes.outer && corners(boxes.outer, stop * length + index);
    return { index, scores, top, xyxy, set, outer };
  });
}

/**
 * What the chosen layers show: retained boxes, `strong` or `faint`; `dropped` ones; true `objects`;
 * and a `note`. Without a calibration, the strongest few stand in for the retained.
 */
export function shownBoxes(boxes, { stop, layers, design: { strongestFew } }) {
  const all = decideBoxes(boxes, stop);
  const retained = boxes.cutoffs ? all.filter((box) => box.set.length) : all.slice(0, strongestFew);
  const drawn = layers.has("boxes") ? retained : [];
  const objects = boxes.objects.xyxy.map((xyxy, index, { length }) => ({
    xyxy,
    name: boxes.classes[boxes.objects.classes[index]],
    missed: Boolean(boxes.missed?.[stop * length + index]),
  }));
  return {
    strong: drawn.slice(0, strongestFew),
    faint: drawn.slice(strongestFew),
    dropped: layers.has("dropped") && boxes.cutoffs ? all.filter((box) => !box.set.length) : [],
    objects: objects.filter(
      (each) => layers.has("true-boxes") || (each.missed && layers.has("missed")),
    ),
    note: layers.has("boxes") ? boxes.notes[stop] : "",
  };
}

function boxLabel({ classes }, { set, top }) {
  const names = (set.length ? set : [top]).map((index) => classes[index]);
  return names.slice(0, 2).join("/") + (names.length > 2 ? ` +${names.length - 2}` : "");
}

export function drawBoxes(context, boxes, shown, { design, viewport, layers, opacity, type }) {
  const outline = (xyxy, colour, weight, dashes = []) => {
    const [left, top, ...size] = viewport.toStage(xyxy).map(Math.round);
    // A line of odd width is sharp only along the middle of a row of pixels.
    const rectangle = [left + (weight % 2) / 2, top + (weight % 2) / 2, ...size];
    context.setLineDash(dashes);
    context.lineWidth = weight * (type.size / 11);
    context.strokeStyle = colour;
    context.strokeRect(...rectangle);
  };
  const labels = [];
  const label = (...parts) => labels.unshift([...parts, context.globalAlpha]);
  context.globalAlpha = opacity.dropped;
  for (const box of shown.dropped) outline(box.xyxy, design.dropped, 1, [2, 3]);
  context.globalAlpha = opacity.boxes * design.faintness;
  for (const box of shown.faint) outline(box.xyxy, boxes.colours[box.top], 1);
  context.globalAlpha = opacity.boxes;
  for (const box of shown.strong.toReversed()) {
    const colour = boxes.colours[box.top];
    if (box.outer) outline(box.outer, colour, 1, DASHES);
    outline(box.xyxy, `${design.ink}70`, 4);
    outline(box.xyxy, colour, 2);
    label(box.xyxy, boxLabel(boxes, box), colour, boxes.inks[box.top]);
  }
  for (const object of shown.objects) {
    if (object.missed && layers.has("missed")) {
      context.globalAlpha = opacity.missed;
      outline(object.xyxy, design.paper, 6);
      outline(object.xyxy, design.error, 4);
      label(object.xyxy, `missed ${object.name}`, design.error, design.paper);
    } else {
      context.globalAlpha = opacity["true-boxes"];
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
  for (const [xyxy, text, colour, ink, opacity] of labels) {
    const [x, y, across, down] = viewport.toStage(xyxy).map(Math.round);
    if (x > viewport.stage[0] || y > viewport.stage[1] || x + across < 0 || y + down < 0) continue;
    const width = context.measureText(text).width + 8;
    const [left, top] = [clamp(x - 1, 0, viewport.stage[0] - width), Math.max(0, y - height)];
    const covers = (other) =>
      left < other.right && other.left < left + width && Math.abs(top - other.top) < height;
    if (taken.some(covers)) continue;
    taken.push({ left, top, right: left + width });
    context.globalAlpha = opacity;
    context.fillStyle = colour;
    context.fillRect(left, top, width, height);
    context.fillStyle = ink;
    context.fillText(text, left + 4, top + height / 2 + 0.5);
  }
}

/**
 * The smallest box or object under a point of the frame. Thin boxes cover most of a picture, so
 * only their outline counts.
 */
export function boxAt(shown, [x, y], { scale }) {
  const area = ({ xyxy }) => (xyxy[2] - xyxy[0]) * (xyxy[3] - xyxy[1]);
  const depth = ({ xyxy }) => scale * Math.min(x - xyxy[0], y - xyxy[1], xyxy[2] - x, xyxy[3] - y);
  const bold = [...shown.objects, ...shown.strong].filter((box) => depth(box) >= 0);
  const thin = [...shown.faint, ...shown.dropped].filter((box) => Math.abs(depth(box)) <= REACH);
  return [...bold, ...thin].sort((first, second) => area(first) - area(second))[0];
}
