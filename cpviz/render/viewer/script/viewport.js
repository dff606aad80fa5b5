// Which part of the frame the stage shows. Stage coordinates are CSS pixels.

import { clamp } from "./dom.js";

const MOST_ZOOM = 32;
/** A box in focus fills this share of the stage, unless it is tiny. */
const FOCUS_SHARE = 0.6;
const MOST_FOCUS_ZOOM = 10;

export class Viewport {
  zoom = 1;
  /** The point at the middle of the stage, as shares of the frame. */
  centre = [0.5, 0.5];
  stage = [1, 1];
  frame = [1, 1];

  get scale() {
    return this.zoom * Math.min(this.stage[0] / this.frame[0], this.stage[1] / this.frame[1]);
  }

  /** Where the frame's top left corner lies on the stage. */
  get origin() {
    return [0, 1].map((axis) => this.stage[axis] / 2 - this.centre[axis] * this.#length(axis));
  }

  /** The frame's [left, top, width, height] on the stage. */
  get bounds() {
    return [...this.origin, this.#length(0), this.#length(1)];
  }

  resize(stage, frame) {
    Object.assign(this, { stage, frame });
    this.pan([0, 0]);
  }

  toFrame(point) {
    return this.origin.map((start, axis) => (point[axis] - start) / this.scale);
  }

  /** A box's [left, top, width, height] on the stage. */
  toStage(xyxy) {
    const { scale, origin } = this;
    const [left, top] = [origin[0] + xyxy[0] * scale, origin[1] + xyxy[1] * scale];
    return [left, top, (xyxy[2] - xyxy[0]) * scale, (xyxy[3] - xyxy[1]) * scale];
  }

  pan(shift) {
    this.centre = this.centre.map((share, axis) => {
      const half = Math.min(0.5, this.stage[axis] / 2 / this.#length(axis));
      return clamp(share - shift[axis] / this.#length(axis), half, 1 - half);
    });
  }

  zoomBy(factor, point = this.stage.map((side) => side / 2)) {
    const held = this.toFrame(point);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.pan(this.origin.map((start, axis) => point[axis] - start - held[axis] * this.scale));
  }

  focus(xyxy) {
    const fits = [0, 1].map((axis) => this.frame[axis] / (xyxy[axis + 2] - xyxy[axis]));
    this.zoom = clamp(FOCUS_SHARE * Math.min(...fits), 1, MOST_FOCUS_ZOOM);
    this.centre = [0, 1].map((axis) => (xyxy[axis] + xyxy[axis + 2]) / 2 / this.frame[axis]);
    this.pan([0, 0]);
  }

  #length(axis) {
    return this.frame[axis] * this.scale;
  }
}
