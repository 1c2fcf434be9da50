// Filling in a view of `figures/view.py` for the chosen genes, as `figures/close_ups.py` does. `rows` are their values.
const selectObserved = (numbers) => numbers.filter((value) => !Number.isNaN(value));
const mean = (numbers, observed = selectObserved(numbers)) => sum(observed) / observed.length;
const line = (x, y, colour, size, more) => ({ kind: "lines", x, y, points: x.length, colour, size, ...more });

function heatMap(view, rows, names, title) {
  const values = new Float32Array(rows.length * view.order.length);
  rows.forEach((row, i) => {
    const centre = view.centred ? mean(row) : 0;
    const spread = Math.sqrt(mean(row.map((value) => (value - centre) ** 2))) || 1;
    view.order.forEach((sample, place) => (values[i * row.length + place] = (row[sample] - centre) / spread));
  });
  const named = rows.length <= data.drawing.labels ? names : [];
  const y = { label: named.length ? "" : `${data.rowNoun[0].toUpperCase()}${data.rowNoun.slice(1)}s`, ticks: [range(named.length), named] };
  return { ...view.heatMap, title, y, cells: { ...view.heatMap.cells, values, columns: view.order.length } };
}

// Kaplan and Meier's estimate for these samples, and ticks where they are censored.
function survivalCurve(look, samples, [time, event]) {
  const [x, y, ticks] = [[0], [1], { ...look, kind: "ticks", x: [], y: [], points: 1, size: 6, key: "" }];
  samples.sort((i, j) => time[i] - time[j] || event[j] - event[i]);
  samples.forEach((sample, before) => {
    const surviving = y.at(-1) * (1 - event[sample] / (samples.length - before));
    x.push(time[sample], time[sample]);
    y.push(y.at(-1), surviving);
    if (!event[sample]) ticks.x.push(time[sample]), ticks.y.push(surviving);
  });
  return [{ ...look, x, y, points: x.length, key: `${look.key} (${samples.length})` }, ticks];
}

// Each sample's mean over its observed genes, after moving every gene to their common level.
function averageRows(rows) {
  const [sums, counts, levels] = [new Float64Array(rows[0].length), new Uint32Array(rows[0].length), rows.map((row) => mean(row))];
  rows.forEach((row, gene) => {
    for (let i = 0; i < row.length; i++) if (!Number.isNaN(row[i])) (sums[i] += row[i] - levels[gene]), counts[i]++;
  });
  const commonLevel = mean(levels);
  return sums.map((total, i) => commonLevel + total / counts[i]);
}

// The class means, or the ends of the regression line, from the observed samples.
function computeSummaries({ summaries, quantity }, values, observed) {
  if (!quantity) {
    const total = (weights, get) => sum(observed.map((i) => weights[i] * get(i)));
    return summaries.map((weights) => (sum(weights) ? total(weights, (i) => values[i]) / total(weights, () => 1) : 0));
  }
  const [centre, level] = [mean(observed.map((i) => quantity[i])), mean(values)];
  const slope = sum(observed.map((i) => (quantity[i] - centre) * values[i])) / sum(observed.map((i) => (quantity[i] - centre) ** 2));
  return [Math.min, Math.max].map((select) => level + slope * (quantity.reduce((a, b) => select(a, b)) - centre));
}

// Returns the values against the response, and for survival the Kaplan–Meier curves too.
function againstResponse(view, rows, title) {
  const [{ response, curves }, average] = [view, averageRows(rows)];
  const observed = range(average.length).filter((i) => !Number.isNaN(average[i]));
  const known = [...average, ...computeSummaries(view, average, observed)];
  const marks = response.marks.map((each) => ({ ...each, y: Array.from(each.y, (index) => known[index]) }));
  const missing = observed.length < average.length ? `${whole(average.length - observed.length)} of ${whole(average.length)} values are missing, and not drawn. ` : "";
  const y = { ...response.y, label: response.y.label + (rows.length > 1 ? ", averaged" : "") };
  const charts = [{ ...response, title, marks, y, caption: missing + response.caption }];
  if (!curves) return charts;
  const lower = observed.sort((i, j) => average[i] - average[j]);
  const halves = [lower.splice(Math.ceil(lower.length / 2)), lower];
  return [...charts, { ...curves, title, marks: halves.flatMap((half, i) => survivalCurve(curves.marks[i], half, view.survival)) }];
}

function alongRegion(view, rows, positions, [start, end], chromosome, title) {
  const [low, high] = [Math.min, Math.max].map((most) => rows.map((row) => selectObserved(row).reduce((a, b) => most(a, b))).reduce((a, b) => most(a, b)));
  const margin = 0.02 * Math.max(positions.at(-1) - positions[0], 1);
  const marks = [line([start - margin, start - margin, end + margin, end + margin], [low, high, high, low], "#EEEEEE", 1, { kind: "areas" })];
  view.groups.names.forEach((key, code) => {
    const [own, colour] = [rows.map((row) => [...row].filter((_, i) => view.groups.codes[i] === code)), view.groups.colours[code]];
    if (rows.length * rows[0].length <= data.drawing.dots) {
      marks.push({ kind: "dots", x: own.flatMap((row, i) => row.map(() => positions[i])), y: own.flat(), points: 1, colour, size: 2 });
    }
    marks.push(line(positions, own.map((row) => mean(row)), colour, 1.8, { key }));
  });
  return { ...view.region, title, marks, x: { label: `Position on chromosome ${chromosome.replace(/^chr/, "")}` }, wide: true };
}
