// The picture, with its captions, wipe, zoom buttons and tooltip.

import { clamp, element, icon, iconButton, setText, yieldingKeys } from "./dom.js";
import { ZOOM_STEP, listenForGestures } from "./gestures.js";
import { Painter } from "./painter.js";
import { Tooltip } from "./tooltip.js";
import { Viewport } from "./viewport.js";

const WIPE_KEYS = { ArrowLeft: -0.05, ArrowRight: 0.05, Home: -1, End: 1 };
const CANVAS_HELP =
  "Scroll, pinch or press + and − to zoom. Drag or press Shift and an arrow to pan.";

export function noteOf({ scene, boxes }, stop) {
  return boxes?.note || scene.notes?.[stop] || "";
}

export class Stage {
  viewport = new Viewport();
  /** What the painter last showed, for each side of the wipe. */
  shown = [];
  canvas = element("canvas", { tabindex: 0, role: "img" });
  #painter = new Painter(this.canvas);
  #tooltip = new Tooltip();
  #captions = ["left", "right"].map((side) => element("div", { class: `tag caption ${side}` }));
  #notes = ["left", "right"].map((side) => element("div", { class: `tag note ${side}` }));
  #ring = element("div", { class: "focus" });
  #focus = null;
  #pointer = null;
  #view;
  #viewer;

  constructor(viewer) {
    this.#viewer = viewer;
    const zoom = (factor) => () => {
      this.viewport.zoomBy(factor);
      viewer.repaintMoving();
    };
    this.tools = [
      iconButton("minus", "Zoom out (−)", zoom(1 / ZOOM_STEP)),
      iconButton("plus", "Zoom in (+), or scroll on the picture", zoom(ZOOM_STEP)),
      iconButton("fit", "Show the whole picture (0)", zoom(0)),
    ];
    this.wipe = this.#makeWipe(viewer);
    const marks = [this.#ring, ...this.#captions, ...this.#notes, this.wipe, ...this.#tooltip.nodes];
    this.node = element("div", { class: "stage" }, this.canvas, ...marks);
    this.wipe.hidden = this.#ring.hidden = true;
    this.#point(null);
    listenForGestures(
      this.canvas,
      this.viewport,
      () => viewer.repaintMoving(),
      (at) => this.#point(at),
    );
    const observer = new ResizeObserver(([{ contentRect }]) => {
      // A hidden stage has no scale, and would lose its centre for good.
      if (!contentRect.width || !contentRect.height) return;
      this.viewport.resize([contentRect.width, contentRect.height], this.viewport.frame);
      // The stage may get its size only after the focus is set.
      if (this.viewport.zoom === this.#focus?.zoom) this.viewport.focus(this.#focus.xyxy);
      viewer.repaint();
    });
    observer.observe(this.node);
    viewer.lifetime.signal.addEventListener("abort", () => observer.disconnect());
  }

  setScenes(scenes) {
    const [{ width, height, name }] = scenes;
    this.node.style.aspectRatio = `${width} / ${height}`;
    this.viewport.resize(this.viewport.stage, [width, height]);
    this.canvas.setAttribute("aria-label", `${name}. ${CANVAS_HELP}`);
    this.#captions.forEach((node, side) => setText(node, scenes[side]?.caption ?? ""));
  }

  /** Zoom on a box and mark it, once, so that the user can still zoom out. */
  setFocus(xyxy) {
    if (String(xyxy) === String(this.#focus?.xyxy)) return;
    if (xyxy) this.viewport.focus(xyxy);
    else if (this.#focus) this.viewport.zoomBy(0);
    this.#focus = xyxy && { xyxy, zoom: this.viewport.zoom };
  }

  paint(scenes, view) {
    this.#view = view;
    this.#ring.hidden = !this.#focus;
    if (this.#focus) {
      const sides = this.viewport.toStage(this.#focus.xyxy).map((each) => `${each}px`);
      const [left, top, width, height] = sides;
      Object.assign(this.#ring.style, { left, top, width, height });
    }
    this.shown = this.#painter.paint(scenes, view);
    this.#notes.forEach((node, side) => {
      setText(node, this.shown[side] ? noteOf(this.shown[side], view.stop) : "");
    });
    this.wipe.hidden = scenes.length < 2;
    this.wipe.style.left = `${100 * view.wipe}%`;
    this.wipe.setAttribute("aria-valuenow", Math.round(100 * view.wipe));
    this.node.classList.toggle("zoomed", this.viewport.zoom > 1);
    this.#point(this.#pointer);
  }

  paintPicture(picture, view) {
    this.shown = [];
    this.#painter.paintPicture(picture, view);
    this.#tooltip.hide();
  }

  #point(point) {
    this.#pointer = point;
    if (!point || !this.shown.length) return this.#tooltip.hide();
    this.#viewer.need("grid");
    const beyondWipe = point[0] > this.#view.wipe * this.viewport.stage[0];
    const area = this.canvas.getBoundingClientRect();
    this.#tooltip.show(this.shown.at(beyondWipe ? -1 : 0), point, area, this.#view);
  }

  #makeWipe(viewer) {
    const move = (share) => viewer.change({ wipe: Math.round(clamp(share, 0, 1) * 1000) / 1000 });
    const attributes = {
      class: "wipe",
      role: "slider",
      tabindex: 0,
      "aria-label": "Wipe between the two settings",
      title: "Drag to compare the two settings",
      pointerdown: (event) => wipe.setPointerCapture(event.pointerId),
      pointermove: (event) => {
        const { left, width } = this.canvas.getBoundingClientRect();
        if (wipe.hasPointerCapture(event.pointerId)) move((event.clientX - left) / width);
      },
      lostpointercapture: () => viewer.commit(),
      keydown: (event) => {
        if (!(event.key in WIPE_KEYS)) return;
        event.preventDefault();
        move(viewer.state.wipe + WIPE_KEYS[event.key]);
        viewer.commit();
      },
    };
    const wipe = element("div", attributes, element("span", { class: "grip" }, icon("wipe")));
    return yieldingKeys(wipe);
  }
}
