// Draws the charts that charts.py describes. Text is only ever added as text nodes, never as markup.
const byId = (id) => document.getElementById(id);
const tooltip = byId("tooltip");

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const LINE_WIDTH = 1.8;
const stroke = ({ colour, dash }) => ({
  fill: "none", stroke: colour, "stroke-width": LINE_WIDTH,
  "stroke-dasharray": dash.map((length) => length * LINE_WIDTH).join(" ") || "none",
});
const dot = ({ colour, dash }, cx, cy, r) =>
  svg("circle", { cx, cy, r, stroke: colour, "stroke-width": 1.5, fill: dash.length ? "white" : colour });
const swatch = (look, dotted) =>
  svg("svg", { width: 28, height: 10, "aria-hidden": true },
    svg("path", { d: "M0 5H28", ...stroke(look) }), ...(dotted ? [dot(look, 14, 5, 3.5)] : []));

function drawChart(container, chart) {
  const hidden = new Set();
  const grid = html("div", { class: "panels" });
  const legend = html("div", { class: "legend" });
  const dotted = chart.panels.some((panel) => panel.dots);
  let width = 0;
  const draw = () => {
    const columns = [chart.columns, 2, 1].find((count) => count === 1 || (count <= chart.columns && width / count >= 260));
    const each = Math.min(Math.floor(width / columns), 680);
    grid.style.gridTemplateColumns = `repeat(${columns}, ${each}px)`;
    legend.style.maxWidth = `${columns * each}px`;
    grid.replaceChildren(...chart.panels.map((panel) => drawPanel(panel, each, hidden)));
  };
  for (const [index, entry] of chart.legend.entries()) {
    const button = html("button", { type: "button", "aria-pressed": true }, swatch(entry, dotted), entry.label);
    button.onclick = () => {
      if (!hidden.delete(entry.label)) hidden.add(entry.label);
      button.setAttribute("aria-pressed", !hidden.has(entry.label));
      draw();
    };
    // A data set's lines share a colour, and a column.
    if (entry.colour !== chart.legend[index - 1]?.colour) legend.append(html("div"));
    legend.lastChild.append(button);
  }
  // Drawn at its true size, so that text is as readable on a phone as on a desk.
  const fit = () => {
    if (container.clientWidth && container.clientWidth !== width) {
      width = container.clientWidth;
      draw();
    }
  };
  container.replaceChildren(grid, legend);
  container.fit = fit;
  fit();
}

const fitCharts = () => document.querySelectorAll(".chart").forEach((container) => container.fit?.());

function drawPanel(panel, width, hidden) {
  const height = Math.min(300, Math.max(220, 0.62 * width));
  const [left, right, top, bottom] = [54, width - 12, 6, height - 40];
  const scale = (axis, from, to) => (value) => +(from + ((value - axis.low) / (axis.high - axis.low)) * (to - from)).toFixed(1);
  const [x, y] = [scale(panel.x, left, right), scale(panel.y, bottom, top)];
  const heading = html("div", { class: "heading" }, html("b", {}, panel.title), html("span", {}, panel.subtitle));
  if (panel.why_empty) {
    return html("div", { class: "panel" }, heading, html("p", { class: "empty", style: `min-height: ${bottom - top}px` }, panel.why_empty));
  }

  const label = (text, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, text);
  const rule = (d, colour) => svg("path", { d, stroke: colour, fill: "none" });
  const picture = svg("svg", { width, height, role: "img", "aria-label": `${panel.y.label}: ${panel.title} ${panel.subtitle}` },
    ...panel.y.ticks.flatMap((tick, i) => [
      rule(`M${left} ${y(tick)}H${right}`, "#ececec"),
      label(panel.y.tick_labels[i], { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }),
    ]),
    ...panel.x.ticks.flatMap((tick, i) => [
      rule(`M${x(tick)} ${bottom}v4`, "#777"),
      label(panel.x.tick_labels[i], { x: x(tick), y: bottom + 17 }),
    ]),
    rule(`M${left} ${top}V${bottom}H${right}`, "#777"),
    label(panel.x.label, { x: (left + right) / 2, y: height - 6 }),
    label(panel.y.label, { transform: `translate(13 ${(top + bottom) / 2}) rotate(-90)` }));
  const ends = [panel.x.low, panel.x.high];
  if (panel.guide) picture.append(rule(`M${ends.map((end) => `${x(end)} ${y(panel.guide[0] + panel.guide[1] * end)}`).join("L")}`, "#999"));
  const shown = panel.series.filter((series) => !hidden.has(series.label));
  picture.append(...shown.map((series) => drawSeries(series, panel.dots, ends, x, y)));

  const cursor = rule("", "#555");
  picture.append(cursor);
  picture.onpointermove = picture.onpointerdown = (event) => {
    const across = event.clientX - picture.getBoundingClientRect().left;
    const places = shown.flatMap((series) => series.x);
    if (!shown.length) return;
    const place = places[nearest(places.map(x), across)];
    cursor.setAttribute("d", places.length ? `M${x(place)} ${top}V${bottom}` : "");
    showValues(event, panel, shown, place);
  };
  picture.onpointerleave = (event) => {
    cursor.setAttribute("d", "");
    // A finger leaves as it lifts, before the values can be read; scrolling hides them.
    if (event.pointerType !== "touch") tooltip.hidden = true;
  };
  return html("div", { class: "panel" }, heading, picture);
}

const nearest = (values, target) =>
  values.reduce((best, value, i) => (Math.abs(value - target) < Math.abs(values[best] - target) ? i : best), 0);

// The unbroken stretches of the points that pass the test.
function stretches(points, present) {
  const found = [[]];
  for (const point of points) present(point) ? found.at(-1).push(point) : found.push([]);
  return found.filter((stretch) => stretch.length);
}

function drawSeries(series, dots, ends, x, y) {
  const pointAt = (across, i) => ({ across: x(across), value: series.value[i], low: series.low[i], high: series.high[i] });
  const points = series.x.length ? series.x.map(pointAt) : ends.map((end) => pointAt(end, 0));
  const path = (stretch, key) => stretch.map((point) => `${point.across} ${y(point[key])}`).join("L");
  const group = svg("g", { class: "series", "data-label": series.label });
  for (const band of stretches(points, (point) => point.low !== null && point.high !== null)) {
    const look = band.length > 1 ? { fill: series.colour, opacity: 0.13 } : { stroke: series.colour, opacity: dots ? 1 : 0.4 };
    group.append(svg("path", { d: `M${path(band, "low")}L${path([...band].reverse(), "high")}Z`, ...look }));
  }
  for (const line of stretches(points, (point) => point.value !== null)) {
    group.append(line.length > 1
      ? svg("path", { class: "line", d: `M${path(line, "value")}`, ...stroke(series) })
      : dot(series, line[0].across, y(line[0].value), dots ? 4.5 : 2.5));
  }
  return group;
}

function showValues(event, panel, shown, place) {
  const brief = (value) => String(+value.toPrecision(3)).replace("-", "−");
  const rows = shown.filter((series) => !panel.dots || Math.abs(series.x[0] - place) < 0.5).map((series) => {
    const i = nearest(series.x, place);
    const [value, low, high, n] = [series.value[i], series.low[i], series.high[i], series.n[i]];
    const details = [
      low === null || high === null ? "" : `[${brief(low)}, ${brief(high)}]`,
      n === null ? "" : `n = ${Math.round(n)}`,
      panel.dots || !series.x.length || series.x[i] === place ? "" : `at ${brief(series.x[i])}`,
    ];
    return html("tr", {}, html("td", {}, swatch(series, panel.dots), series.label),
      html("td", {}, html("b", {}, value === null ? "no value" : brief(value)), " ", details.join(" ")));
  });
  const title = panel.dots || place === undefined ? panel.y.label : `${panel.x.label}: ${brief(place)}`;
  tooltip.replaceChildren(html("b", {}, title), html("table", {}, ...rows));
  tooltip.hidden = false;
  const beside = (at, size, room) => Math.max(4, at + 16 + size < room ? at + 16 : at - 16 - size);
  tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, document.documentElement.clientWidth)}px`;
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
}
