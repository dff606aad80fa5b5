// Looking up and painting a segmentation. `stop` is an index into the α slider's stops.

import { fromHalf } from "./blob.js";
import { clamp } from "./dom.js";

const VOID = -1;
const NEVER_ABSTAINS = new Uint8Array(1);
const HALF_ONE = 0x3c00;

/** By a pixel's code, whether it abstains. */
function abstainsAt(pixels, stop, stops) {
  if (!pixels.abstains) return NEVER_ABSTAINS;
  const codes = pixels.abstains.length / stops;
  return pixels.abstains.subarray(stop * codes, (stop + 1) * codes);
}

/** For each of `count` even samples along an axis, the index of the nearest of `length` cells. */
function nearestCells(count, start, scale, length) {
  return Int32Array.from({ length: count }, (_, at) => {
    const cell = Math.floor((at + 0.5 - start) / scale);
    return cell >= 0 && cell < length ? cell : VOID;
  });
}

/** The bits of the smallest float16 that reaches a cutoff. Bits sort as their values do. */
function halfReaching(cutoff) {
  let [low, high] = [0, HALF_ONE];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (fromHalf(middle) >= cutoff) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** How many classes reach their cutoff in each cell of the model's own grid. */
function gridSetSizes({ grid, cutoffs, classes }, stop) {
  const { halves } = grid;
  const sizes = new Uint16Array(grid.width * grid.height);
  if (!cutoffs) return sizes.fill(0xffff);
  for (let index = 0; index < classes.length; index++) {
    const below = halfReaching(cutoffs[stop * classes.length + index]) - 1;
    const start = index * sizes.length;
    for (let cell = 0; cell < sizes.length; cell++) {
      sizes[cell] += (below - halves[start + cell]) >>> 31;
    }
  }
  return sizes;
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

function fillOf(pixels, fill, design) {
  if (fill === "entropy") return [pixels.entropy, design.ramp];
  if (fill === "set-size") return [pixels.top, design.setSizes];
  return [fill === "truth" ? pixels.truth : pixels.top, pixels.colours];
}

/**
 * Paint a scene's pixel layers over `photo` into `target`, both ImageData of the canvas's size.
 * Working per screen pixel keeps the cost, and the stripes, the same at any zoom.
 * Returns how many screen pixels show each colour of the fill.
 */
export function paintPixels(target, photo, scene, view) {
  const { pixels, width } = scene;
  const { design, stop, layers, fill, viewport, ratio } = view;
  const { top, truth, code, grid } = pixels;
  const [left, upper, across, down] = viewport.bounds.map((each) => each * ratio);
  const along = (cellsAcross, cellsDown) => [
    nearestCells(target.width, left, across / cellsAcross, cellsAcross),
    nearestCells(target.height, upper, down / cellsDown, cellsDown),
  ];
  const [columns, rows] = along(width, scene.height);
  const [gridColumns, gridRows] = along(grid.width, grid.height);
  const abstains = abstainsAt(pixels, stop, design.alphas.length);
  const sizes = fill === "set-size" && code ? gridSetSizes(pixels, stop) : null;
  const [plane, shades] = fillOf(pixels, fill, design);
  const colours = Int32Array.from(shades, packed);
  const counts = new Uint32Array(colours.length);
  const filled = Boolean(fill && plane && (sizes || fill !== "set-size"));
  const hatched = layers.has("abstained");
  const judged = Boolean(layers.has("silent-errors") && truth && code);
  const [fillWeight, hatchWeight, errorWeight] = [view.opacity, design.hatch.opacity, design.errorOpacity]
    .map((opacity) => Math.round(opacity * 256));
  const error = packed(design.error);
  const period = Math.round(design.hatch.period * ratio);
  const stripes = Int32Array.from({ length: target.width + period }, (_, at) =>
    packed(at % period < design.hatch.stripe * ratio ? design.paper : design.ink),
  );
  const [source, painted] = [photo, target].map((image) => new Int32Array(image.data.buffer));

  painted.set(source);
  for (let y = 0; y < rows.length; y++) {
    if (rows[y] === VOID) continue;
    const [line, gridLine, phase] = [rows[y] * width, gridRows[y] * grid.width, y % period];
    for (let x = 0, out = y * columns.length; x < columns.length; x++, out++) {
      if (columns[x] === VOID) continue;
      const at = line + columns[x];
      const abstained = abstains[code ? code[at] : 0];
      let colour = source[out];
      if (filled) {
        let shade = plane[at];
        if (sizes) {
          shade = abstained ? clamp(sizes[gridLine + gridColumns[x]], 2, colours.length) - 1 : 0;
        }
        if (shade !== VOID) {
          colour = mix(colour, colours[shade], fillWeight);
          counts[shade]++;
        }
      }
      if (abstained) {
        if (hatched) colour = mix(colour, stripes[x + phase], hatchWeight);
      } else if (judged && truth[at] !== VOID && truth[at] !== top[at]) {
        colour = mix(colour, error, errorWeight);
      }
      painted[out] = colour;
    }
  }
  return counts;
}

/** The model's probabilities at a pixel, interpolated as the backend does. */
function probabilitiesAt({ pixels, width, height }, x, y) {
  const { grid } = pixels;
  const taps = (at, length, cells) => {
    const place = clamp(((at + 0.5) * cells) / length - 0.5, 0, cells - 1);
    const first = Math.floor(place);
    return [[first, 1 - (place - first)], [Math.ceil(place), place - first]];
  };
  const [columns, rows] = [taps(x, width, grid.width), taps(y, height, grid.height)];
  return pixels.classes.map((_, index) => {
    let sum = 0;
    for (const [row, rowWeight] of rows) {
      for (const [column, weight] of columns) {
        const cell = (index * grid.height + row) * grid.width + column;
        sum += rowWeight * weight * fromHalf(grid.halves[cell]);
      }
    }
    return sum;
  });
}

export function describePixel(scene, [x, y], { stop, design }) {
  const { pixels } = scene;
  const at = y * scene.width + x;
  const [top, truth] = [pixels.top[at], pixels.truth?.[at]];
  const abstained = Boolean(abstainsAt(pixels, stop, design.alphas.length)[pixels.code?.[at] ?? 0]);
  const probabilities = probabilitiesAt(scene, x, y);
  const reaches = (index) =>
    probabilities[index] >= pixels.cutoffs[stop * probabilities.length + index];
  const members = probabilities.map((_, index) =>
    abstained ? Boolean(pixels.cutoffs) && (index === top || reaches(index)) : index === top,
  );
  const entropy = -probabilities.reduce((sum, each) => sum + (each && each * Math.log(each)), 0);
  return { top, truth, abstained, probabilities, members, entropy };
}
