// Looking up and painting a segmentation. `stop` is an index into the α slider's stops.

import { Probabilities } from "./probabilities.js";

const VOID = -1;

/** By a pixel's code, whether it abstains. */
function abstainsAt(pixels, stop, stops) {
  const codes = pixels.abstains.length / stops;
  return pixels.abstains.subarray(stop * codes, (stop + 1) * codes);
}

function probabilitiesOf(scene) {
  return (scene.pixels.probabilities ??= new Probabilities(scene));
}

/** For each of `count` even samples along an axis, the index of the nearest of `length` cells. */
function nearestCells(count, start, scale, length) {
  return Int32Array.from({ length: count }, (_, at) => {
    const cell = Math.floor((at + 0.5 - start) / scale);
    return cell >= 0 && cell < length ? cell : VOID;
  });
}

/** A colour as the 32 bits that ImageData holds. */
function packed(colour) {
  const value = parseInt(colour.slice(1), 16);
  return (value >> 16) | (value & 0xff00) | ((value & 0xff) << 16);
}

/** `weight` is the second colour's share, out of 256. */
function mix(under, over, weight) {
  const redBlue = Math.imul(under & 0xff00ff, 256 - weight) + Math.imul(over & 0xff00ff, weight);
  const green = (under & 0xff00) * (256 - weight) + (over & 0xff00) * weight;
  return 0xff000000 | ((redBlue >>> 8) & 0xff00ff) | ((green >>> 8) & 0xff00);
}

/** For each pixel of the canvas, the index of the frame's pixel under it, or VOID. */
function placesUnder(canvas, { width, height }, { viewport, ratio }) {
  const [left, top, across, down] = viewport.bounds.map((each) => each * ratio);
  const columns = nearestCells(canvas.width, left, across / width, width);
  const rows = nearestCells(canvas.height, top, down / height, height);
  const cells = new Int32Array(columns.length * rows.length);
  for (let y = 0, at = 0; y < rows.length; y++) {
    for (let x = 0; x < columns.length; x++, at++) {
      cells[at] = rows[y] === VOID || columns[x] === VOID ? VOID : rows[y] * width + columns[x];
    }
  }
  return cells;
}

/** Returns the image under a plane of indices into `colours`, and how often each was used. */
function tint(image, places, plane, colours, opacity) {
  const [tinted, weight] = [image.slice(), Math.round(256 * opacity)];
  const packedColours = Int32Array.from(colours, packed);
  const counts = new Int32Array(colours.length);
  for (let at = 0; at < tinted.length; at++) {
    const shade = places[at] === VOID ? VOID : plane[places[at]];
    if (shade === VOID) continue;
    tinted[at] = mix(image[at], packedColours[shade], weight);
    counts[shade]++;
  }
  return [tinted, counts];
}

/**
 * A segmentation as the canvas shows it. All that does not depend on α is prepared once, in screen
 * pixels, so a drag costs one lookup for each of them and the stripes stay the same at any zoom.
 */
export class PixelLayers {
  /** How many screen pixels show each colour of the fill. */
  counts = [];

  constructor(scene, photo, view) {
    const { pixels } = scene;
    const { top, truth, code } = pixels;
    const { design, fill, layers, opacity, ratio } = view;
    const places = (this.places = placesUnder(photo, scene, view));
    this.scene = scene;
    this.opacity = opacity[fill];
    this.photo = this.filled = new Int32Array(photo.data.buffer);
    const [plane, colours] =
      {
        prediction: [top, pixels.colours],
        truth: [truth, pixels.colours],
        entropy: [pixels.entropy, design.ramp],
        "set-size": [pixels.cutoffs && pixels.grid && new Uint8Array(top.length), design.setSizes],
      }[fill] ?? [];
    if (plane) [this.filled, this.counts] = tint(this.photo, places, plane, colours, this.opacity);
    this.showsSizes = plane && fill === "set-size";
    this.kept = this.filled;
    if (code && truth && layers.has("silent-errors")) {
      pixels.wrong ??= truth.map((each, at) => (each === VOID || each === top[at] ? VOID : 0));
      const red = [design.error];
      [this.kept] = tint(this.filled, places, pixels.wrong, red, opacity["silent-errors"]);
    }
    this.hatchWeight = layers.has("abstained") ? Math.round(256 * opacity.abstained) : 0;
    this.period = Math.round(design.hatch.period * ratio);
    this.stripes = Int32Array.from({ length: photo.width + this.period }, (_, at) =>
      packed(at % this.period < design.hatch.stripe * ratio ? design.paper : design.ink),
    );
  }

  /** Fill `target`, an ImageData of the canvas's size, for one stop of α. */
  paint(target, { stop, design }) {
    const { places, filled, stripes, hatchWeight, period } = this;
    const { width, height } = target;
    const { code } = this.scene.pixels;
    const painted = new Int32Array(target.data.buffer);
    painted.set(this.kept);
    if (!code) return;
    const abstains = abstainsAt(this.scene.pixels, stop, design.alphas.length);
    const bySize = this.showsSizes ? this.#sizeTinter(stop, design) : null;
    for (let y = 0, at = 0; y < height; y++) {
      const phase = y % period;
      for (let x = 0; x < width; x++, at++) {
        if (places[at] === VOID || abstains[code[places[at]]] === 0) continue;
        painted[at] = mix(bySize ? bySize(at) : filled[at], stripes[x + phase], hatchWeight);
      }
    }
  }

  /** Returns a function from an abstained pixel of the canvas to its colour by set size. */
  #sizeTinter(stop, design) {
    const { scene, places, photo } = this;
    const [colours, weight] = [
      Int32Array.from(design.setSizes, packed),
      Math.round(256 * this.opacity),
    ];
    const { width } = scene;
    const sizeAt = probabilitiesOf(scene).setSizer(stop, colours.length);
    return (at) => {
      const y = (places[at] / width) | 0;
      return mix(photo[at], colours[Math.max(sizeAt(places[at] - y * width, y), 2) - 1], weight);
    };
  }
}

export function describePixel(scene, [x, y], { stop, design }) {
  const { pixels } = scene;
  const at = y * scene.width + x;
  const [top, truth] = [pixels.top[at], pixels.truth?.[at]];
  const abstained = Boolean(
    pixels.code && abstainsAt(pixels, stop, design.alphas.length)[pixels.code[at]],
  );
  const grid = probabilitiesOf(scene);
  const probabilities = pixels.classes.map((_, index) => grid.at(index, x, y));
  const reaches = (index) => probabilities[index] >= grid.cutoff(index, stop);
  const members = probabilities.map((_, index) =>
    abstained ? Boolean(pixels.cutoffs) && (index === top || reaches(index)) : index === top,
  );
  const entropy = -probabilities.reduce((sum, each) => sum + (each && each * Math.log(each)), 0);
  return { top, truth, abstained, probabilities, members, entropy };
}
