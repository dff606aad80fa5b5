"""The viewer on a bare page, at one canvas pixel for each pixel of the frame."""

import base64
from dataclasses import asdict

import numpy as np

from cpviz.render.layers import Layer, ViewState
from cpviz.render.viewer.blob import pack
from cpviz.render.viewer.bundle import script, source
from cpviz.render.viewer.payload import design, scene_payload

MARKER = (255, 0, 255)
"""Abstained pixels are painted in this colour, in place of the stripes."""

_MOUNT = """
const given = unpack(Uint8Array.from(atob(sent), (each) => each.charCodeAt(0)));
const root = document.body.attachShadow({ mode: "open" });
root.append(element("style", {}, given.style));
window.viewer = new Viewer(root, given.design);
window.reports = [];
viewer.report = (event, value) => reports.push([event, value]);
viewer.setTheme("light");
viewer.receive(given.message);

window.strokes = [];
const context = viewer.stage.canvas.getContext("2d");
context.strokeRect = function (...rectangle) {
  const dashed = this.getLineDash().length > 0;
  strokes.push({ rectangle, colour: this.strokeStyle, opacity: this.globalAlpha, dashed });
  CanvasRenderingContext2D.prototype.strokeRect.apply(this, rectangle);
};
"""
_READ = """() => {
  const { canvas } = viewer.stage;
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(""));
}"""


class Canvas:
    def __init__(self, page, *scenes, marked=False):
        self.page = page
        self.shape = scenes[0].parts[0].frame.image.shape[:2]
        opaque = design()["opacities"] | {Layer.ABSTAINED: 1}
        solid = {"ink": "#FF00FF", "paper": "#FF00FF", "opacities": opaque}
        given = {
            "style": source("viewer.css") + f".stage {{ width: {self.shape[1]}px }}",
            "design": design() | (solid if marked else {}),
            "message": {
                "scenes": list(map(scene_payload, scenes)),
                "state": asdict(ViewState()),
                "steps": True,
                "presenting": False,
            },
        }
        page.goto("about:blank")
        sent = base64.b64encode(pack(given)).decode()
        code = f"const sent = '{sent}';{script('viewer.js')}{_MOUNT}"
        page.add_script_tag(type="module", content=code)
        page.wait_for_function(f"window.viewer?.stage.canvas.width === {self.shape[1]}")
        page.wait_for_function("viewer.node.dataset.frame")

    def change(self, **state):
        """Returns the rectangles that the repaint outlined."""
        code = "state => { strokes.length = 0; viewer.change(state); return strokes; }"
        return self.page.evaluate(code, state)

    def await_extra(self, name):
        """Until the canvas has been painted with it."""
        self.page.wait_for_function(f"viewer.stage.shown[0].scene.pixels.{name}")
        self.page.evaluate("new Promise(requestAnimationFrame)")

    def picture(self):
        rgba = np.frombuffer(base64.b64decode(self.page.evaluate(_READ)), np.uint8)
        return rgba.reshape(*self.shape, 4)[..., :3]

    def abstained(self):
        return (self.picture() == MARKER).all(-1)

    def point_at(self, x, y):
        area = self.page.locator("canvas").bounding_box()
        self.page.mouse.move(area["x"] + x + 0.5, area["y"] + y + 0.5)

    def reports(self):
        return self.page.evaluate("reports")
