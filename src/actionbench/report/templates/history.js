// Draws each trend as it comes into view. Every point links to its run.
const { points, charts } = JSON.parse(document.querySelector("#data").textContent);
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [560, 170, 62, 12, 18, 22];
const number = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

function appendElement(parent, name, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function readRows(base64) {
  const floats = new Float32Array(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)).buffer);
  return Array.from({ length: floats.length / 4 }, (_, index) => {
    const [point, value, low, high] = floats.subarray(4 * index, 4 * index + 4);
    return { ...points[point], value, low, high };
  });
}

// Round numbers that span the rows. A flat trend gets a minimum range, so that its noise looks small.
function computeTicks(rows) {
  const values = rows.flatMap((row) => [row.value, row.low, row.high]).filter(Number.isFinite);
  const [minimum, maximum] = [Math.min(...values), Math.max(...values)];
  const rough = (Math.max(maximum - minimum, Math.abs(maximum) / 10) || 1) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(minimum / step);
  const count = Math.max(2, Math.ceil(maximum / step) - first + 1);
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

function buildScale(from, to, start, end) {
  return (value) => start + (end - start) * (to === from ? 0.5 : (value - from) / (to - from));
}

function drawAxes(svg, ticks, unit, x, y) {
  appendElement(svg, "text", { x: 0, y: 9 }, unit);
  for (const tick of ticks) {
    appendElement(svg, "path", { d: `M${LEFT} ${y(tick)}H${WIDTH}`, stroke: "#eceef2" });
    appendElement(svg, "text", { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, number.format(tick));
  }
  for (const [point, side] of [[points[0], "start"], [points.at(-1), "end"]]) {
    const day = new Date(1000 * point.time).toISOString().slice(0, 10);
    appendElement(svg, "text", { x: x(point.time), y: HEIGHT - 4, "text-anchor": side }, day);
  }
}

function drawChange(svg, point, worse, x) {
  const [position, color] = [x(point.time), worse ? "var(--error)" : "var(--success)"];
  const line = { d: `M${position} ${TOP - 5}V${HEIGHT - BOTTOM}`, stroke: color, "stroke-dasharray": 3 };
  appendElement(svg, "path", { ...line, class: "change" });
  const label = { x: position, y: 9, "text-anchor": "middle", style: `fill: ${color}` };
  appendElement(svg, "text", label, worse ? "worse" : "better");
}

function drawRow(svg, row, unit, x, y) {
  const link = appendElement(svg, "a", { href: row.url, stroke: row.color });
  let text = `${row.label}: ${number.format(row.value)} ${unit}`;
  if (Number.isFinite(row.low + row.high)) {
    appendElement(link, "path", { d: `M${x(row.time)} ${y(row.low)}V${y(row.high)}`, opacity: 0.5 });
    text += ` (${number.format(row.low)} to ${number.format(row.high)})`;
  }
  const fill = row.tested ? row.color : "white";
  appendElement(link, "circle", { cx: x(row.time), cy: y(row.value), r: points.length > 200 ? 1.4 : 2.4, fill });
  appendElement(link, "title", {}, text);
}

function drawTrend(svg, { rows: base64, unit, changes }) {
  const rows = readRows(base64);
  const ticks = computeTicks(rows);
  const x = buildScale(points[0].time, points.at(-1).time, LEFT + 6, WIDTH - RIGHT);
  const y = buildScale(ticks[0], ticks.at(-1), HEIGHT - BOTTOM, TOP);
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  drawAxes(svg, ticks, unit, x, y);
  for (const [point, worse] of changes) drawChange(svg, points[point], worse, x);
  for (const row of rows) drawRow(svg, row, unit, x, y);
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      observer.unobserve(target);
      drawTrend(target.querySelector("svg"), charts[target.id]);
    }
  },
  { rootMargin: "1200px" },
);
for (const figure of document.querySelectorAll(".trend")) observer.observe(figure);
