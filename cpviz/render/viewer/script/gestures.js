// Zooming, panning and pointing with a mouse, fingers or the keyboard.

export const ZOOM_STEP = 1.5;
const PAN_STEP = 60;
const KEY_PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const KEY_ZOOMS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };

/** Calls `moved()` when the viewport changes, and `pointed(point or null)` for the tooltip. */
export function listenForGestures(canvas, viewport, moved, pointed) {
  const held = new Map();
  const pointOf = (event) => {
    const area = canvas.getBoundingClientRect();
    return [event.clientX - area.left, event.clientY - area.top];
  };
  const grip = () => {
    const [first, second = first] = held.values();
    const middle = [0, 1].map((axis) => (first[axis] + second[axis]) / 2);
    return { middle, span: Math.hypot(first[0] - second[0], first[1] - second[1]) || 1 };
  };
  const release = (event) => held.delete(event.pointerId);
  const listeners = {
    pointerdown(event) {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      held.set(event.pointerId, pointOf(event));
      pointed(pointOf(event));
    },
    pointermove(event) {
      if (!held.has(event.pointerId)) return pointed(pointOf(event));
      const before = grip();
      held.set(event.pointerId, pointOf(event));
      const { middle, span } = grip();
      viewport.pan(middle.map((value, axis) => value - before.middle[axis]));
      viewport.zoomBy(span / before.span, middle);
      pointed(viewport.zoom > 1 ? null : middle);
      moved();
    },
    pointerup: release,
    pointercancel(event) {
      release(event);
      pointed(null);
    },
    pointerleave(event) {
      // A finger leaves as soon as it lifts, and its tooltip should stay.
      if (event.pointerType !== "touch") pointed(null);
    },
    blur: () => pointed(null),
    wheel(event) {
      const scrollsPage = !event.ctrlKey && viewport.zoom === 1 && event.deltaY >= 0;
      if (scrollsPage || !event.cancelable) return;
      event.preventDefault();
      viewport.zoomBy(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), pointOf(event));
      moved();
    },
    dblclick(event) {
      viewport.zoomBy(viewport.zoom > 1 ? 0 : 3, pointOf(event));
      moved();
    },
    keydown(event) {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key in KEY_ZOOMS) viewport.zoomBy(KEY_ZOOMS[event.key]);
      else if (event.shiftKey && event.key in KEY_PANS) {
        viewport.pan(KEY_PANS[event.key].map((each) => each * PAN_STEP));
      } else return;
      event.preventDefault();
      moved();
    },
  };
  for (const [name, listener] of Object.entries(listeners)) {
    canvas.addEventListener(name, listener, { passive: false });
  }
}
