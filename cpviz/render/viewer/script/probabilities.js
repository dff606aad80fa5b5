// The model's probabilities at any pixel, interpolated from its own grid as the backend does.
// They arrive as float16, so whether a pixel abstains is never decided from them.

import { clamp } from "./dom.js";

const HALF_ONE = 0x3c00;
const CLASSES_PER_WORD = 32;
/** By its bits, the value of each float16 from 0 to 1. */
const HALVES = Float32Array.from({ length: HALF_ONE + 1 }, (_, bits) => {
  const [exponent, fraction] = [bits >> 10, (bits & 1023) / 1024];
  return exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
});

/** For each pixel along an axis: the cells on either side, and the second one's weight. */
function taps(length, cells, stride) {
  const weight = Float32Array.from({ length }, (_, at) =>
    clamp(((at + 0.5) * cells) / length - 0.5, 0, cells - 1),
  );
  return {
    first: Int32Array.from(weight, (place) => stride * Math.floor(place)),
    second: Int32Array.from(weight, (place) => stride * Math.ceil(place)),
    weight: weight.map((place) => place % 1),
  };
}

export class Probabilities {
  constructor({ pixels: { grid, classes, cutoffs }, width, height }) {
    this.halves = grid.halves;
    this.cells = grid.width * grid.height;
    this.classes = classes.length;
    this.cutoffs = cutoffs;
    this.columns = taps(width, grid.width, 1);
    this.rows = taps(height, grid.height, grid.width);
  }

  at(index, x, y) {
    const { rows } = this;
    const upper = this.#inRow(index * this.cells + rows.first[y], x);
    return upper + (this.#inRow(index * this.cells + rows.second[y], x) - upper) * rows.weight[y];
  }

  cutoff(index, stop) {
    return this.cutoffs[stop * this.classes + index];
  }

  /** Returns a function that counts, up to `most`, the classes that reach their cutoff at x, y. */
  setSizer(stop, most) {
    const { columns, rows } = this;
    const words = this.#reaching(stop);
    return (x, y) => {
      const [left, right] = [columns.first[x], columns.second[x]];
      const [upper, lower] = [rows.first[y], rows.second[y]];
      let size = 0;
      for (let word = 0; word < words.length; word++) {
        const bits = words[word];
        const sure =
          bits[upper + left] & bits[upper + right] & bits[lower + left] & bits[lower + right];
        let open =
          bits[upper + left] | bits[upper + right] | bits[lower + left] | bits[lower + right];
        // Only a class on which the four cells disagree needs interpolating.
        for (; open !== 0 && size < most; open &= open - 1) {
          const index = word * CLASSES_PER_WORD + 31 - Math.clz32(open & -open);
          if ((sure & open & -open) !== 0 || this.at(index, x, y) >= this.cutoff(index, stop))
            size++;
        }
      }
      return size;
    };
  }

  #inRow(start, x) {
    const { halves, columns } = this;
    const left = HALVES[halves[start + columns.first[x]]];
    return left + (HALVES[halves[start + columns.second[x]]] - left) * columns.weight[x];
  }

  /** For each cell, a bit for each class that reaches its cutoff there. */
  #reaching(stop) {
    const { halves, cells, classes } = this;
    const length = Math.ceil(classes / CLASSES_PER_WORD);
    const words = Array.from({ length }, () => new Int32Array(cells));
    for (let index = 0; index < classes; index++) {
      const [cutoff, start] = [this.cutoff(index, stop), index * cells];
      const [bits, bit] = [
        words[Math.floor(index / CLASSES_PER_WORD)],
        1 << (index % CLASSES_PER_WORD),
      ];
      for (let cell = 0; cell < cells; cell++) {
        if (HALVES[halves[start + cell]] >= cutoff) bits[cell] |= bit;
      }
    }
    return words;
  }
}
