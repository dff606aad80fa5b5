// Drawing scenes on a canvas: the one on screen, or one that is being saved.

import { drawBoxes, shownBoxes } from "./boxes.js";
import { PixelLayers } from "./pixels.js";
import { FILL_EXTRAS, lacks } from "./scene.js";

const SHARP_FROM_SCALE = 4;

export class Painter {
  /** By a scene's picture, what was last prepared of it for the canvas. */
  #prepared = new WeakMap();
  #target;

  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { willReadFrequently: true });
  }

  /** Returns, for each scene, what it shows: `counts` of its fill's colours, and `boxes`. */
  paint(scenes, view) {
    this.#fit(view);
    const { width, height } = this.canvas;
    const edges = scenes.length > 1 ? [0, Math.round(view.wipe * width), width] : [0, width];
    // Scaling a picture goes through the canvas, so all of that comes before any painting.
    const prepared = scenes.map((scene) => this.#prepare(scene, view));
    return scenes.map((scene, side) => {
      const window = [edges[side], 0, edges[side + 1] - edges[side], height];
      const { photo, pixelLayers } = prepared[side];
      pixelLayers?.paint(this.#target, view);
      this.context.putImageData(pixelLayers ? this.#target : photo, 0, 0, ...window);
      const boxes = scene.boxes && shownBoxes(scene.boxes, view);
      if (boxes) this.#drawBoxes(scene, boxes, window, view);
      return { scene, counts: pixelLayers?.counts, boxes };
    });
  }

  paintPicture(picture, view) {
    const { context, canvas } = this;
    this.#fit(view);
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.imageSmoothingEnabled = view.viewport.scale < SHARP_FROM_SCALE;
    context.drawImage(picture, ...view.viewport.bounds.map((each) => each * view.ratio));
  }

  #fit({ viewport, ratio }) {
    const [width, height] = viewport.stage.map((side) => Math.max(1, Math.round(side * ratio)));
    if (this.#target?.width === width && this.#target.height === height) return;
    Object.assign(this.canvas, { width, height });
    this.#target = new ImageData(width, height);
  }

  #prepare(scene, view) {
    const { width, height } = this.canvas;
    const waiting = lacks(scene, FILL_EXTRAS[view.fill]);
    const settings = [width, height, ...view.viewport.bounds, view.looks, waiting].join();
    if (this.#prepared.get(scene.picture)?.settings !== settings) {
      this.paintPicture(scene.picture, view);
      const photo = this.context.getImageData(0, 0, width, height);
      const pixelLayers = scene.pixels && new PixelLayers(scene, photo, view);
      this.#prepared.set(scene.picture, { settings, photo, pixelLayers });
    }
    return this.#prepared.get(scene.picture);
  }

  #drawBoxes(scene, boxes, window, view) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(...window);
    context.clip();
    context.scale(view.ratio, view.ratio);
    drawBoxes(context, scene.boxes, boxes, view);
    context.restore();
  }
}
