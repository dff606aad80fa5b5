// A card for each task of each scene: its promise, its figures, and its place on the curve.

import { element, setText, shape } from "./dom.js";

const PLOT = { width: 100, height: 46, margin: 5 };
const CURVE_HELP = "Risk against coverage on the test frames. The dot is this α.";

/** Returns the plot, and a function that moves its marker to a stop of α. */
function riskPlot({ curve, markers, axes }) {
  const points = [...curve, ...markers.filter(Boolean)];
  const highest = Math.max(1e-6, ...points.map(([, risk]) => risk));
  const { width, height, margin } = PLOT;
  const place = ([x, risk]) => [
    margin + x * (width - 2 * margin),
    height - margin - (risk / highest) * (height - 2 * margin),
  ];
  const marker = shape("circle", { r: 3.5 });
  const plot = shape(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": CURVE_HELP },
    shape("polyline", {
      class: "axes",
      points: [
        [0, highest],
        [0, 0],
        [1, 0],
      ]
        .map(place)
        .join(" "),
    }),
    shape("polyline", { points: curve.map(place).join(" ") }),
    marker,
  );
  const mark = (stop) => {
    const [x, y] = place(markers[stop] ?? [0, 0]);
    marker.setAttribute("cx", x);
    marker.setAttribute("cy", y);
    marker.style.visibility = markers[stop] ? "" : "hidden";
  };
  return [element("figure", { title: CURVE_HELP }, plot, element("figcaption", {}, axes)), mark];
}

/** Returns the card, and functions that each bring a part of it to a stop of α. */
function makeCard(readout, measured, caption, theme) {
  const title = element("b", {}, caption ? `${caption} · ${readout.title}` : readout.title);
  const header = element("header", {}, title, element("span", {}, readout.detail ?? ""));
  const card = element("article", { class: "card", "data-task": readout.task }, header);
  if (!readout.promises) {
    card.append(
      element("p", {}, "Not calibrated yet: this is the model's word, with no guarantee."),
    );
    return [card, []];
  }
  const updates = [];
  const row = (kind, label, textsOf) => {
    const cells = readout.columns.map((column) => {
      const cell = element("td", { "data-figure": column.figure });
      updates.push((stop) => setText(cell, textsOf(column)[stop]));
      return cell;
    });
    return element("tr", { class: kind }, element("th", { scope: "row" }, label), ...cells);
  };
  const headings = readout.columns.map(({ label, help }) => element("th", { title: help }, label));
  const table = element(
    "table",
    {},
    element("tr", {}, element("td"), ...headings),
    row("frame", "This frame", (column) => column.texts),
    measured && row("measured", measured.label, (column) => measured.texts[column.figure]),
  );
  const [plot, mark] = measured ? riskPlot(measured) : [];
  const badge = element("b", { class: "standing" });
  const [headline, exact] = [element("span", { class: "headline" }), element("p")];
  const gap = element("p", { class: "gap" });
  updates.push((stop) => {
    const promise = readout.promises[stop];
    const broken = Boolean(measured?.broken[stop]);
    setText(badge, broken ? "Target missed" : promise.standing);
    setText(headline, promise.headline);
    setText(exact, promise.text);
    setText(gap, measured?.gaps[stop] || readout.gaps[stop]);
    card.classList.toggle("broken", broken);
    card.style.setProperty("--standing", broken ? theme.bad : theme.standings[promise.standing]);
    mark?.(stop);
  });
  const more = element("span", { class: "more" }, "Details");
  const summary = element("summary", {}, headline, " ", more);
  title.after(" ", badge);
  card.append(
    element("details", { class: "promise" }, summary, exact),
    element("div", { class: "figures" }, table, plot),
    gap,
  );
  return [card, updates];
}

export class Cards {
  node = element("div", { class: "cards" });
  #updates = [];

  setScenes(scenes, theme) {
    const tasks = new Set(scenes.flatMap(({ readouts }) => readouts.map(({ task }) => task)));
    // Task by task, so that each side of a wipe keeps its own column.
    const cards = [...tasks].flatMap((task) =>
      scenes.flatMap(({ readouts, measured, caption }) =>
        readouts
          .filter((readout) => readout.task === task)
          .map((readout) => makeCard(readout, measured[task], scenes[1] && caption, theme)),
      ),
    );
    // Details that were opened stay so from frame to frame, and keep the focus.
    const summaries = () => [...this.node.children].map((card) => card.querySelector("summary"));
    const before = summaries().map((each) => [each?.parentNode.open, each?.matches(":focus")]);
    this.node.replaceChildren(...cards.map(([card]) => card));
    summaries().forEach((summary, at) => {
      const [open, focused] = before[at] ?? [];
      summary?.parentNode.toggleAttribute("open", Boolean(open));
      if (focused) summary?.focus({ preventScroll: true });
    });
    this.#updates = cards.flatMap(([, updates]) => updates);
  }

  paint({ stop }) {
    for (const update of this.#updates) update(stop);
  }
}
