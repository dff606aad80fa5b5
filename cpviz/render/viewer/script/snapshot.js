// Saving the view as a PNG, with a footer that says what it shows.

import { element } from "./dom.js";
import { legendEntries } from "./legend.js";
import { Painter } from "./painter.js";
import { noteOf } from "./stage.js";

const SNAPSHOT_RATIO = 2;
const FOOTER = { line: 20, margin: 10, key: 11, ramp: 120, size: 12 };

/** Lines of entries, each with a `label` and perhaps `colours`. */
function footerLines(shown, view) {
  const summaries = shown.map((side, index) => {
    const { caption, readouts } = side.scene;
    const standings = readouts.map(
      ({ title, promises }) => `${title}: ${promises?.[view.stop].standing ?? "Not calibrated"}`,
    );
    const where = shown.length > 1 ? `${index ? "Right" : "Left"}: ${caption}` : caption;
    return [where, ...standings, noteOf(side, view.stop)].filter(Boolean);
  });
  const hatched = view.layers.has("abstained") && shown.some(({ scene }) => scene.pixels?.code);
  const title = [
    shown[0].scene.name,
    `α = ${view.alpha}`,
    ...(hatched ? ["stripes: abstained"] : []),
  ];
  const errors = view.layers.has("silent-errors") && shown.some(({ scene }) => scene.pixels?.truth);
  return [
    ...[title, ...summaries].map((labels) => labels.map((label) => ({ label }))),
    [
      ...(errors ? [{ label: "silent error", colours: [view.design.error] }] : []),
      ...legendEntries(shown, view),
    ],
  ];
}

/** Give each entry its `x` and `y`, wrapping at `width`. */
function layOut(context, lines, width) {
  let y = FOOTER.margin - FOOTER.line / 2;
  return lines.flatMap((line) => {
    let x = Infinity;
    return line.map((entry) => {
      const key = entry.colours ? (entry.colours.length > 1 ? FOOTER.ramp : FOOTER.key) : 0;
      const length = key + context.measureText(entry.label).width + 20;
      if (x + length > width) [x, y] = [FOOTER.margin, y + FOOTER.line];
      x += length;
      return { ...entry, key, x: x - length, y };
    });
  });
}

export function saveSnapshot(scenes, view, theme) {
  const picture = element("canvas");
  const shown = new Painter(picture).paint(scenes, { ...view, ratio: SNAPSHOT_RATIO });
  const [width, height] = view.viewport.stage;
  const sheet = element("canvas");
  const context = sheet.getContext("2d");
  const font = (context.font = `${FOOTER.size}px ${view.type.family}`);
  const entries = layOut(context, footerLines(shown, view), width);
  sheet.width = picture.width;
  sheet.height = (height + entries.at(-1).y + FOOTER.line) * SNAPSHOT_RATIO;
  context.fillStyle = theme.background;
  context.fillRect(0, 0, sheet.width, sheet.height);
  context.drawImage(picture, 0, 0);
  context.scale(SNAPSHOT_RATIO, SNAPSHOT_RATIO);
  if (scenes.length > 1) context.fillRect(view.wipe * width - 1, 0, 2, height);
  context.translate(0, height);
  Object.assign(context, { font, textBaseline: "middle" });
  for (const { label, colours = [], key, x, y } of entries) {
    colours.forEach((colour, index) => {
      const start = (key * index) / colours.length;
      context.fillStyle = colour;
      context.fillRect(x + start, y - FOOTER.key / 2, key - start, FOOTER.key);
    });
    context.fillStyle = theme.text;
    context.fillText(label, x + (key && key + 5), y);
  }
  const stem = scenes[0].name.replace(/\.(png|jpe?g)$/i, "").replace(/[^\p{L}\p{N}_-]+/gu, "-");
  const download = `${stem}-alpha-${view.alpha}.png`;
  element("a", { download, href: sheet.toDataURL("image/png") }).click();
}
