// Adds PNG and SVG to a chart's tools. Both redraw it for paper: on white, with a title, in a font
// that needs no download, and with the legend at the side, where nothing cuts it.

const FONT = "Helvetica, Arial, sans-serif";
const [TITLE_SIZE, TEXT_SIZE, LINE_HEIGHT, EDGE] = [18, 13, 17, 16];
const [LEAST_WIDTH, LEGEND_ROW, LEGEND_KEY, PNG_SCALE] = [640, 22, 70, 3];
const charts = new Map();

function recoloured(value, swaps) {
  if (typeof value === "string") {
    const start = value.replaceAll(" ", "").match(/^(#\w{6}$|rgba\(\d+,\d+,\d+,)(.*)/);
    return start && swaps[start[1]] ? swaps[start[1]] + start[2] : value;
  }
  if (Array.isArray(value)) return value.map((each) => recoloured(each, swaps));
  if (value?.constructor !== Object) return value;
  const entries = Object.entries(value).map(([name, each]) => [name, recoloured(each, swaps)]);
  return Object.fromEntries(entries);
}

function widest(texts, size) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `${size}px ${FONT}`;
  return Math.max(0, ...texts.map((text) => pen.measureText(text).width));
}

function forPaper(plot, { title, lines, swaps, theme }) {
  const { data, layout } = recoloured({ data: plot.data, layout: plot.layout }, swaps);
  const { width, height, _size: drawn } = plot._fullLayout;
  const legend = [...plot.querySelectorAll(".legendtext")].map((each) => each.textContent);
  const side = legend.length ? widest(legend, TEXT_SIZE) + LEGEND_KEY : EDGE;
  const head = 2 * EDGE + TITLE_SIZE + LINE_HEIGHT * (lines.length + 1);
  const top = head + (legend.length ? 0 : drawn.t);
  const text = Math.max(widest(lines, TEXT_SIZE), widest([title], TITLE_SIZE)) + 2 * EDGE;
  const axis = { gridcolor: theme.line, linecolor: theme.line, ticklabelstandoff: 4 };
  const font = { family: FONT, size: TEXT_SIZE, color: theme.text };
  const above = { xref: "container", yref: "container", xanchor: "left", yanchor: "top" };
  layout.width = Math.max(Math.max(width, LEAST_WIDTH) + side, text);
  layout.height = top + Math.max(height - drawn.t, LEGEND_ROW * legend.length + drawn.b) + 2 * EDGE;
  Object.assign(layout, {
    template: { layout: { xaxis: axis, yaxis: axis, colorway: theme.series } },
    font,
    paper_bgcolor: theme.background,
    plot_bgcolor: theme.background,
    margin: { l: drawn.l + 2 * EDGE, r: side, t: top, b: drawn.b + EDGE },
    legend: { orientation: "v", x: 1.02, xanchor: "left", y: 1, yanchor: "top" },
    title: {
      text: title,
      font: { size: TITLE_SIZE },
      subtitle: { text: lines.join("<br>"), font: { ...font, color: theme.muted } },
      ...{ ...above, x: EDGE / layout.width, y: 1 - EDGE / layout.height },
    },
  });
  return { data, layout };
}

function saveButton(plot, key, format) {
  const button = Object.assign(document.createElement("button"), {
    type: "button",
    className: "modebar-btn cp-save",
    textContent: format.toUpperCase(),
    title: `Save as ${format.toUpperCase()}, on white and with a title`,
    onclick() {
      const figure = forPaper(plot, charts.get(key));
      const { width, height } = figure.layout;
      const scale = format === "png" ? PNG_SCALE : 1;
      window.Plotly.downloadImage(figure, { format, width, height, scale, filename: key });
    },
  });
  button.style.cssText = "width: auto; color: inherit; font-size: 12px; font-weight: 600";
  return button;
}

function offerSaving() {
  for (const key of charts.keys()) {
    const plot = document.querySelector(`.st-key-${CSS.escape(key)} .js-plotly-plot`);
    const tools = plot?.querySelector(".modebar-group");
    if (tools && !plot.querySelector(".cp-save"))
      tools.prepend(saveButton(plot, key, "png"), saveButton(plot, key, "svg"));
  }
}

// Plotly may draw its tools anew at any time.
new MutationObserver(offerSaving).observe(document.body, { childList: true, subtree: true });

export default function ({ data }) {
  charts.set(data.key, data);
  offerSaving();
}
