// Drawing a chart of `figures/chart.py` as SVG. Title, legend and axes are inside it, so that it saves whole.
const SVG = "http://www.w3.org/2000/svg";
const [FONT, LINE] = [11, 14];
const [SHADE_COUNT, MAX_VECTOR_ELEMENTS] = [63, 60_000];
const PIXELS_PER_POINT = 1.2;
const HALO = { stroke: "#fff", "stroke-width": 3, "paint-order": "stroke" };
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${FONT}px Helvetica, Arial, sans-serif` });
const widthOf = (text) => ruler.measureText(text).width;

function shape(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text.replace(/[\x00-\x1f\ufffe\uffff]/g, " ");
  return element;
}

function limitsOf(chart, name) {
  const axis = chart[name];
  if (chart.cells) return name === "x" ? [-0.5, chart.cells.columns - 0.5] : [chart.cells.values.length / chart.cells.columns - 0.5, -0.5];
  if (axis.limits) return axis.limits;
  let [low, high] = [Infinity, -Infinity];
  for (const marks of chart.marks) for (const value of marks[name]) if (!Number.isNaN(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  if (!(low <= high)) return [1, 2];
  if (axis.log) return [low / Math.max((high / low) ** 0.05, 1.1), high * Math.max((high / low) ** 0.05, 1.1)];
  const margin = high - low > 1e-12 * Math.abs(high) ? 0.05 * (high - low) : Math.abs(high) / 10 || 1;
  return [low - margin, high + margin];
}

function roundTicks([low, high], log, most) {
  let places;
  if (log && high > 3 * low) {
    const decades = range(Math.ceil(Math.log10(high / low)) + 1).map((i) => 10 ** (Math.floor(Math.log10(low)) + i));
    places = high > 40 * low ? decades : decades.flatMap((each) => [each, 2 * each, 5 * each]);
  } else {
    const power = 10 ** Math.floor(Math.log10((high - low) / most));
    const step = [1, 2, 5, 10].map((each) => each * power).find((each) => (high - low) / each <= most) ?? 10 * power;
    places = range(most + 2).map((i) => (Math.ceil(low / step - 1e-9) + i) * step + 0);
  }
  places = places.filter((place) => low - 1e-9 * (high - low) <= place && place <= high);
  const size = Math.max(...places.map(Math.abs));
  const plain = (place) => place.toLocaleString("en-US", { maximumSignificantDigits: 12 });
  const short = (place) => (place ? Number(place.toPrecision(8)).toExponential() : "0");
  return [places, places.map(size >= 1e10 || size < 1e-4 ? short : plain).map((text) => text.replace(/^-/, "−"))];
}

function scale([low, high], log, from, to) {
  const warp = log ? Math.log : (value) => value;
  return (value) => from + ((to - from) * (warp(value) - warp(low))) / (warp(high) - warp(low));
}

const isShown = (marks, i) => !marks.since || (marks.since[i] <= state.stop && state.stop < (marks.until?.[i] ?? Infinity));

function look(marks) {
  const size = marks.size * PIXELS_PER_POINT;
  if (marks.kind === "areas") return { fill: marks.colour };
  const width = { rings: 0.6, ticks: 1 }[marks.kind] ?? size;
  const ends = marks.kind === "dashes" ? { "stroke-dasharray": "5 3" } : { "stroke-linecap": "round", "stroke-linejoin": "round" };
  return { fill: "none", stroke: marks.colour, "stroke-width": width, ...ends };
}

function outline(marks, x, y) {
  const half = (marks.size * PIXELS_PER_POINT) / 2;
  const ring = `m${-half} 0a${half} ${half} 0 1 0 ${2 * half} 0a${half} ${half} 0 1 0 ${-2 * half} 0`;
  const ending = { dots: "h.01", ticks: `m0 ${-half}v${2 * half}`, rings: ring, areas: "z" }[marks.kind] ?? "";
  const pixel = (value) => Math.round(10 * Math.max(-1e5, Math.min(value, 1e5))) / 10;
  let path = "";
  for (let first = 0; first < marks.x.length; first += marks.points) {
    if (!isShown(marks, first / marks.points)) continue;
    let command = "M"; // A missing value breaks the line.
    for (let i = first; i < first + marks.points; i++) {
      if (!Number.isNaN(marks.y[i])) path += `${command}${pixel(x(marks.x[i]))} ${pixel(y(marks.y[i]))}`;
      command = Number.isNaN(marks.y[i]) ? "M" : "L";
    }
    if (command === "L") path += ending;
  }
  return path;
}

// Returns the function that redraws the marks for the slider's stop, if they follow it.
function drawMarks(parent, marks, x, y, box) {
  if (marks.kind === "names") {
    const placed = [];
    marks.texts.forEach((text, i) => {
      const [pointX, pointY, width] = [x(marks.x[i]), y(marks.y[i]), widthOf(text)];
      const left = pointX > (box.left + box.right) / 2 ? pointX - 6 - width : pointX + 6;
      const isFree = (top) => box.top <= top && top + LINE <= box.bottom && placed.every((other) => Math.abs(other.top - top) >= LINE || other.left > left + width + 8 || left > other.right + 8);
      const offsets = range(40).map((step) => (LINE / 2) * Math.ceil(step / 2) * (-1) ** step);
      const top = pointY - LINE / 2 + (offsets.find((offset) => isFree(pointY - LINE / 2 + offset)) ?? 0);
      placed.push({ top, left, right: left + width });
      shape(parent, "path", { d: `M${pointX} ${pointY}L${left < pointX ? left + width : left} ${top + LINE / 2}`, stroke: "#777", "stroke-width": 0.5 });
      shape(parent, "text", { x: left, y: top + FONT, class: "sample-name", ...HALO }, text);
    });
  } else if (marks.texts?.length) {
    marks.texts.forEach((text, i) => {
      if (Number.isNaN(marks.y[i])) return;
      const dot = { cx: x(marks.x[i]).toFixed(1), cy: y(marks.y[i]).toFixed(1), r: (marks.size * PIXELS_PER_POINT) / 2, fill: marks.colour };
      shape(shape(parent, "circle", dot), "title", {}, text);
    });
  } else {
    const path = shape(parent, "path", { ...look(marks), d: outline(marks, x, y), "data-key": marks.key ?? "" });
    return marks.since && (() => path.setAttribute("d", outline(marks, x, y)));
  }
}

// The colours of a heat map's levels as [red, green, blue], from low to high, and last that of a missing value.
const PALETTE = (() => {
  const parse = (colour) => [1, 3, 5].map((i) => parseInt(colour.slice(i, i + 2), 16));
  const anchors = data.drawing.shades.map(parse);
  const blend = (position, below = Math.floor(position)) => anchors[below].map((value, i) => Math.round(value + (position % 1) * (anchors[below + 1][i] - value)));
  return [...range(SHADE_COUNT).map((level) => blend(((level + 0.5) / SHADE_COUNT) * (anchors.length - 1))), parse(data.drawing.missing)];
})();

// Vector paths, one for each colour. A larger matrix becomes a bitmap with several pixels for each element.
function drawMatrix(svg, values, columns, limit, { x, y, width, height }) {
  const rows = values.length / columns;
  const getLevel = (value) => (Number.isNaN(value) ? SHADE_COUNT : Math.max(0, Math.min(Math.floor(((value / limit + 1) / 2) * SHADE_COUNT), SHADE_COUNT - 1)));
  if (values.length <= MAX_VECTOR_ELEMENTS) {
    const paths = PALETTE.map(() => []);
    values.forEach((value, i) => paths[getLevel(value)].push(`M${i % columns} ${Math.floor(i / columns)}h1v1h-1z`));
    const group = shape(svg, "g", { transform: `translate(${x} ${y})scale(${width / columns} ${height / rows})`, "shape-rendering": "crispEdges" });
    paths.forEach((parts, level) => parts.length && shape(group, "path", { d: parts.join(""), fill: `rgb(${PALETTE[level]})` }));
    return;
  }
  const [across, down] = [Math.ceil((2 * width) / columns), Math.ceil((2 * height) / rows)];
  const pixels = new ImageData(columns * across, rows * down);
  const [words, colours] = [pixels.data.buffer, Uint8Array.from(PALETTE.flatMap((colour) => [...colour, 255])).buffer].map((buffer) => new Uint32Array(buffer));
  for (let i = 0; i < words.length; i++) words[i] = colours[getLevel(values[Math.floor(i / pixels.width / down) * columns + Math.floor((i % pixels.width) / across)])];
  const canvas = Object.assign(document.createElement("canvas"), { width: pixels.width, height: pixels.height });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(pixels, 0, 0);
  shape(svg, "image", { x, y, width, height, href: canvas.toDataURL(), preserveAspectRatio: "none" });
}

function drawCells(svg, { values, columns, limit, label }, box) {
  const [height, left] = [box.bottom - box.top, box.right + 8];
  drawMatrix(svg, values, columns, limit, { x: box.left, y: box.top, width: box.right - box.left, height });
  drawMatrix(svg, range(SHADE_COUNT).map((i) => 1 - (2 * i + 1) / SHADE_COUNT), 1, 1, { x: left, y: box.top, width: 9, height });
  for (const tick of [-1, 0, 1].map((each) => each * Math.floor(limit))) {
    shape(svg, "text", { x: left + 12, y: box.top + (height * (1 - tick / limit)) / 2 + 4 }, String(tick).replace("-", "−"));
  }
  shape(svg, "text", { transform: `translate(${left + 38} ${box.top + height / 2})rotate(-90)`, "text-anchor": "middle" }, label);
}

// Returns the height at which the plot may begin.
function drawLegend(svg, chart, width, top) {
  let x = Infinity;
  for (const marks of chart.marks.filter((each) => each.key)) {
    if (x + 16 + widthOf(marks.key) > width) [x, top] = [2, top + 15];
    const sample = marks.points > 1 ? { x: [x, x + 12], y: [top - 4, top - 4], points: 2 } : { x: [x + 6], y: [top - 4], size: 5 };
    const drawn = { ...marks, since: null, ...sample };
    shape(svg, "path", { ...look(drawn), d: outline(drawn, Number, Number) });
    shape(svg, "text", { x: x + 16, y: top }, marks.key);
    x += 28 + widthOf(marks.key);
  }
  return top + 10;
}

function drawChart(chart, width, height) {
  const svg = shape(document.createDocumentFragment(), "svg", { role: "img", "font-family": "Helvetica, Arial, sans-serif", "font-size": FONT, fill: "#222" });
  const paper = shape(svg, "rect", { width, fill: "#fff" });
  const title = shape(svg, "text", { x: 2, y: 14, "font-size": 13, "font-weight": "bold" }, "");
  const followsFdr = chart.marks.some((marks) => marks.since);
  const limits = { x: limitsOf(chart, "x"), y: limitsOf(chart, "y") };
  const yTicks = chart.y.ticks ?? roundTicks(limits.y, chart.y.log, 6);
  const box = { top: drawLegend(svg, chart, width, 17), right: width - (chart.cells ? 52 : 12) };
  box.left = 10 + (chart.y.label ? 16 : 0) + Math.max(0, ...yTicks[1].map(widthOf));
  const digits = Math.max(...roundTicks(limits.x, chart.x.log, 7)[1].map(widthOf), 20);
  const xTicks = chart.x.ticks ?? roundTicks(limits.x, chart.x.log, Math.max(2, Math.min(7, Math.floor((box.right - box.left) / (digits + 24)))));
  const widths = xTicks[1].map(widthOf);
  const gap = (i) => ((xTicks[0][i + 1] - xTicks[0][i]) / (limits.x[1] - limits.x[0])) * (box.right - box.left);
  const slanted = chart.x.ticks && widths.some((each, i) => (each + widths[i + 1]) / 2 + 4 > gap(i));
  if (slanted) box.left = Math.max(box.left, 0.77 * widths[0] - 0.3 * gap(0) + 4);
  else if (widths.length) box.right = Math.min(box.right, width - (chart.x.ticks ? 0 : widths.at(-1) / 2));
  const below = slanted ? 16 + 0.65 * Math.max(...widths) : widths.length ? 18 : 4;
  box.bottom = Math.max(height - below - 18, box.top + (chart.y.ticks ? 12 * yTicks[0].length : 0), box.top + 150);
  height = box.bottom + below + 18;
  const [x, y] = [scale(limits.x, chart.x.log, box.left, box.right), scale(limits.y, chart.y.log, box.bottom, box.top)];

  if (chart.cells) drawCells(svg, chart.cells, box);
  const [across, up] = [box.right - box.left, box.bottom - box.top];
  const plot = shape(svg, "svg", { x: box.left, y: box.top, width: across, height: up, viewBox: `${box.left} ${box.top} ${across} ${up}` });
  const redraws = chart.marks.map((marks) => drawMarks(plot, marks, x, y, box)).filter(Boolean);
  let axes = chart.cells ? "" : `M${box.left} ${box.top}V${box.bottom}H${box.right}`;
  xTicks[0].forEach((place, i) => {
    axes += `M${x(place)} ${box.bottom}v4`;
    const at = `translate(${x(place)} ${box.bottom + (slanted ? 12 : 16)})`;
    shape(svg, "text", { transform: slanted ? `${at}rotate(-40)` : at, "text-anchor": slanted ? "end" : "middle" }, xTicks[1][i]);
  });
  yTicks[0].forEach((place, i) => {
    axes += `M${box.left} ${y(place)}h-4`;
    shape(svg, "text", { x: box.left - 6, y: y(place) + 4, "text-anchor": "end" }, yTicks[1][i]);
  });
  shape(svg, "path", { d: axes, fill: "none", stroke: "#222", "stroke-width": 0.8 });
  shape(svg, "text", { x: box.left + across / 2, y: height - 5, "text-anchor": "middle" }, chart.x.label);
  shape(svg, "text", { transform: `translate(12 ${box.top + up / 2})rotate(-90)`, "text-anchor": "middle" }, chart.y.label);
  for (const [name, value] of Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` })) svg.setAttribute(name, value);
  paper.setAttribute("height", height);

  function name() {
    const text = chart.title + (followsFdr ? `, FDR ${data.texts.level[state.stop]}` : "");
    title.textContent = shorten(text, Math.floor((text.length * (width - 4)) / (1.27 * widthOf(text))));
    svg.setAttribute("aria-label", `${text}. ${chart.caption}`);
  }
  name();
  return { svg, follow: () => followsFdr && [name, ...redraws].forEach((each) => each()) };
}

class Figure {
  constructor(parent, chart) {
    this.chart = chart;
    this.element = add(parent, "figure", "", { className: chart.wide ? "wide" : "" });
    this.element.figure = this;
    this.picture = add(this.element, "div");
    const saving = add(add(this.element, "figcaption", `${applyRowNoun(chart.caption)} `), "span", "Save:", { className: "saving" });
    for (const [format, save] of Object.entries({ SVG: saveSvg, PNG: savePng })) {
      const button = add(saving, "button", format, { className: "link", onclick: () => save(this.drawn.svg, chart.title) });
      button.setAttribute("aria-label", `Save ${chart.title} as ${format}`);
    }
  }

  // Draws all the figures in an element anew, if their width has changed. Measuring first spares a layout for each.
  static fit(parent) {
    const sized = [...parent.querySelectorAll("figure")].map((each) => [each.figure, Math.max(260, each.clientWidth)]);
    for (const [figure, width] of sized.filter(([figure, width]) => figure.width !== width)) {
      figure.width = width;
      figure.drawn = drawChart(figure.chart, width, Math.round(Math.min(Math.max(0.72 * width, 230), 330)));
      figure.picture.replaceChildren(figure.drawn.svg);
    }
  }
}
