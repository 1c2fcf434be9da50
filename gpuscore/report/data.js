// The page's data, as `packing.py` wrote them. Whether something is called is decided in Python: here it is only
// the comparison of two stops of the slider. Users' text reaches the page through textContent alone.
const ARRAYS = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

function decode(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (!value.packed) {
    if (typeof value[0] !== "string") for (const name of Object.keys(value)) value[name] = unpack(value[name]);
    return value;
  }
  const array = new ARRAYS[value.packed](decode(value.bytes).buffer);
  if (!("step" in value)) return array;
  const levels = Float64Array.from(array).map((level) => value.low + level * value.step);
  return value.log ? levels.map(Math.exp) : levels;
}

const byId = (id) => document.getElementById(id);
const data = unpack(JSON.parse(byId("data").textContent));
const state = { stop: data.start, choice: null, printing: false };
const hasRates = data.stops.length > 1;

const range = (count) => Array.from({ length: count }, (_, i) => i);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
// For the built-in captions and column definitions, which are written for genes. Never for users' text.
const applyRowNoun = (text) => text.replace(/\bgene(?=s?\b)(?! set)/g, data.rowNoun);

function shorten(text, most) {
  const letters = [...text.replace(/[\s\x00-\x1f]+/g, " ")];
  return (letters.length <= most ? letters : [...letters.slice(0, (most - 1) >> 1), "…", ...letters.slice(-(most >> 1))]).join("");
}

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

// A column that follows the slider holds its changes, which are played up to the stop.
function cellOf(column, row) {
  if (column.get) return column.get(row);
  if (column.changes && column.stop !== state.stop) {
    const { stops, rows, values } = column.changes;
    column.stop = state.stop;
    column.now = new Uint32Array(rows.reduce((most, each) => Math.max(most, each + 1), 0));
    for (let i = 0; i < stops.length && stops[i] <= state.stop; i++) column.now[rows[i]] = values[i];
  }
  if (!column.changes) return column.cells[row];
  return column.labels ? column.labels[column.now[row] ?? 0] : (column.now[row] ?? 0);
}

const columnOf = (table, name) => table.columns.findLast((column) => column.name === name && column.meaning !== "From the input");

// A listed gene's values over its samples, with NaN where missing; or null if it was excluded.
function valuesOf(gene) {
  const { low, steps, starts, levels } = data.values;
  if (Number.isNaN(low[gene])) return null;
  const count = data.views[data.genes.view[gene]].order.length;
  const missingLevel = 256 ** levels.BYTES_PER_ELEMENT - 1;
  return Float64Array.from(levels.subarray(starts[gene], starts[gene] + count)).map((level) => (level === missingLevel ? NaN : low[gene] + level * steps[gene]));
}
