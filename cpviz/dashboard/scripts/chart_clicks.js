// Reports the point of a chart that was clicked. Plotly's own selection drops clicks: it goes by
// the last hover, which lags, and Streamlit ignores it once the chart has been drawn anew.

const DRAG_PIXELS = 6;
const charts = new Map();

/** The chart as it was last seen, which is what a click during a redraw was aimed at. */
function look(key, chart) {
  const plot = document.querySelector(`.st-key-${CSS.escape(key)} .js-plotly-plot`);
  if (!plot?._fullLayout?.xaxis?._length) return;
  const box = plot.getBoundingClientRect();
  chart.seen = { layout: plot._fullLayout, traces: plot._fullData, box };
}

function nearest({ layout, traces, box }, event) {
  const [left, top] = [event.clientX - box.left, event.clientY - box.top];
  const { l, t, w, h } = layout._size;
  // The name of a bar counts as the bar.
  const first = layout.hovermode === "y" ? 0 : l;
  if (left < first || left > l + w || top < t || top > t + h) return null;
  const place = (id, value) => {
    const axis = layout[`${id[0]}axis${id.slice(1)}`];
    return axis._offset + axis.d2p(value);
  };
  let [best, least] = [null, Infinity];
  for (const trace of traces.filter((each) => each.hoverinfo !== "skip" && each.x)) {
    trace.x.forEach((x, index) => {
      const down = layout.hovermode === "x" ? 0 : place(trace.yaxis, trace.y[index]) - top;
      const across = layout.hovermode === "y" ? 0 : place(trace.xaxis, x) - left;
      const distance = Math.hypot(across, down);
      if (!(distance < least)) return;
      [best, least] = [{ x, customdata: trace.customdata?.[index] }, distance];
    });
  }
  return best;
}

function press(event) {
  const { target } = event;
  const onControl = target.closest(".modebar, .legend");
  for (const [key, chart] of charts) {
    look(key, chart);
    const inside = target.closest(`.st-key-${CSS.escape(key)}`) && !onControl;
    const point = inside && chart.seen && event.button === 0 && nearest(chart.seen, event);
    chart.pressed = point ? { point, x: event.clientX, y: event.clientY } : null;
  }
}

function release({ clientX, clientY }) {
  for (const chart of charts.values()) {
    const { pressed } = chart;
    chart.pressed = null;
    if (pressed && Math.hypot(clientX - pressed.x, clientY - pressed.y) < DRAG_PIXELS)
      chart.send("message", pressed.point);
  }
}

addEventListener("pointermove", () => charts.forEach((chart, key) => look(key, chart)), true);
addEventListener("pointerdown", press, true);
addEventListener("pointerup", release, true);

export default function ({ data: { key }, setTriggerValue }) {
  if (!charts.has(key)) charts.set(key, {});
  charts.get(key).send = setTriggerValue;
}
