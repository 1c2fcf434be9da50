// Matching a search to rows. A rank is 0 for an equal cell, 1 for a prefix, 2 for a substring, or else NO_MATCH.
const NO_MATCH = 3;
const normalizeText = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ");

function rankTerms(columns, count, terms) {
  const ranks = new Uint8Array(count).fill(NO_MATCH);
  const exactTerms = new Set(terms);
  for (const column of columns.filter((each) => each.kind === "text" && each.cells)) {
    column.normalized ??= column.cells.map(normalizeText);
    column.normalized.forEach((cell, row) => {
      const index = terms.length === 1 ? cell.indexOf(terms[0]) : -1;
      ranks[row] = Math.min(ranks[row], exactTerms.has(cell) ? 0 : index < 0 ? NO_MATCH : index ? 2 : 1);
    });
  }
  return ranks;
}

// The rows that overlap "chr17:72353000" or "17:5,000-9,000". Null if the query is no locus, or the table has none.
function rankLocus(table, count, query) {
  const parts = query.match(/^(?:chr)?([\w.]+):\s*([\d,]+)(?:\s*[-–]\s*([\d,]+))?$/i);
  const [chromosomes, starts] = [columnOf(table, "chromosome"), columnOf(table, "start") ?? columnOf(table, "position")];
  if (!parts || !chromosomes || !starts) return null;
  const [from, to] = [parts[2], parts[3] ?? parts[2]].map((text) => Number(text.replaceAll(",", "")));
  const ends = columnOf(table, "end") ?? starts;
  const isOverlapping = (row) => starts.cells[row] <= to && from <= ends.cells[row] && cellOf(chromosomes, row).toLowerCase().replace(/^chr/, "") === parts[1].toLowerCase();
  return Uint8Array.from(range(count), (row) => (isOverlapping(row) ? 0 : NO_MATCH));
}

// A locus; or else the query as one phrase; or, if nothing holds that, as a list of whole ids or names.
function rankRows(table, query, columns = table.columns) {
  const count = table.columns[0].cells.length;
  const ranks = rankLocus(table, count, query) ?? rankTerms(columns, count, [normalizeText(query)]);
  if (ranks.some((rank) => rank < NO_MATCH)) return ranks;
  return rankTerms(columns, count, query.split(/[\s,;]+/).filter(Boolean).map(normalizeText));
}

const selectMatches = (rows, ranks) => rows.filter((row) => ranks[row] < NO_MATCH).sort((i, j) => ranks[i] - ranks[j]);
