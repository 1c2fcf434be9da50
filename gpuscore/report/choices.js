// What the close-up shows: the chosen gene or group, its description and its figures.
const TOP_GENES = 25;
const isResponse = (choice) => choice?.kind === "group" && groups.noun === "response";

// Regions and modules grow and split as the FDR moves. One that is absent yields to the one that overlaps it most.
function findSuccessor(row) {
  const countShared = (other) => Math.min(groups.stops[row], groups.stops[other]) - Math.max(groups.starts[row], groups.starts[other]);
  const overlapping = range(groupNames.length).filter((other) => countShared(other) > 0 && isPresent(other));
  return overlapping.sort((i, j) => countShared(j) - countShared(i))[0] ?? row;
}

// The reader's choice, or else the strongest finding. Where there is none, nothing is shown as if it were one.
function resolveChoice() {
  if (state.choice?.kind === "group" && !isPresent(state.choice.row)) return { kind: "group", row: findSuccessor(state.choice.row) };
  if (state.choice) return state.choice;
  if (byId("nothing").hidden === false) return null;
  const called = (group) => (groups.first ? isCalled(groups, group) : groups.presence && isPresent(group));
  const first = groups?.geneColumn ? range(genes.count).findIndex((gene) => cellOf(groups.geneColumn, gene)) : -1;
  if (first >= 0) return { kind: "group", row: groups.geneColumn.now[first] - 1 };
  const row = range(groupNames.length).find((group) => called(group) && groups.stops[group] > groups.starts[group]);
  return row === undefined ? { kind: "top" } : { kind: "group", row };
}

// Returns the heading, the genes with the strongest first, and a description.
function describeChoice({ kind, row }) {
  if (kind === "gene") {
    const rate = hasRates && !Number.isNaN(geneScores[row]) ? `Its q-value is ${formatCell(genes, "q_value", row)}, so it is ${isGeneCalled(row) ? "" : "not "}called.` : "";
    const title = keyOf(row) + (nameOf(row) === ids[row] ? "" : ` (${nameOf(row)})`);
    return [title, [row], valuesOf(row) ? rate : `It was excluded: ${columnOf(genes, "note")?.cells[row] ?? "see the notes"}.`];
  }
  if (kind === "top") {
    const best = range(genes.count).filter((gene) => genes.view[gene] === genes.view[0] && (!hasRates || isGeneCalled(gene))).slice(0, TOP_GENES);
    const title = `The ${best.length > 1 ? `${best.length} strongest ${data.rowNoun}s` : `strongest ${data.rowNoun}`}`;
    return [title + (groups?.noun === "response" ? ` for ${groupNames[genes.view[0]]}` : ""), best, "Choose any row of the tables above to see it here."];
  }
  const isOpposed = (gene) => Boolean(groups.leading) && geneScores[gene] < 0 !== columnOf(groups, "score").cells[row] < 0;
  const members = membersOf(row).sort((i, j) => isOpposed(i) - isOpposed(j) || i - j);
  return [`${groups.noun[0].toUpperCase()}${groups.noun.slice(1)} ${groupNames[row]}`, members, describeGroup(row, members)];
}

const formatCell = (table, name, row) => format({}, columnOf(table, name).cells[row]);

function describeGroup(row, members) {
  if (groups.noun === "response") {
    const count = cellOf(columnOf(groups, "called"), row);
    return `${count ? counted(count, data.rowNoun) : `No ${data.rowNoun}`} ${count > 1 ? "are" : "is"} called for it at this FDR.`;
  }
  const [sentences, size] = [[], columnOf(groups, "size")?.cells?.[row]];
  if (state.choice && state.choice.row !== row) sentences.push(`At this FDR it replaces ${groups.noun} ${groupNames[state.choice.row]}.`);
  if (hasRates && !(groups.first ? isCalled(groups, row) : isPresent(row))) sentences.push(`It is not a called ${groups.noun} at this FDR.`);
  if (groups.leading) {
    const side = data.sides[0].length > 1 ? `Relative to the other genes: ${data.sides[0][+(columnOf(groups, "score").cells[row] < 0)]}. ` : "";
    sentences.push(`${side}q_value ${formatCell(groups, "q_value", row)}; q_mean ${formatCell(groups, "q_mean", row)}.`);
    if (groups.leading[row]) sentences.push(`Leading genes: ${listNames(leadersOf(row), 12)}.`);
  }
  if (size > members.length) sentences.push(`This page holds ${whole(members.length)} of its ${counted(size, data.rowNoun)}, and the figures show those.`);
  return sentences.join(" ");
}

function createCharts(choice, title, members) {
  const isMixed = choice.kind === "top" || isResponse(choice);
  const eligible = isResponse(choice) ? members.filter(isGeneCalled) : members;
  const scored = eligible.filter((gene) => !Number.isNaN(data.values.low[gene])).slice(0, isMixed ? TOP_GENES : Infinity);
  if (!scored.length) return [];
  const view = data.views[genes.view[scored[0]]];
  const averaged = isMixed ? scored.slice(0, 1) : scored;
  const charts = againstResponse(view, averaged.map(valuesOf), isMixed ? nameOf(scored[0]) : title);
  if (scored.length > 1) {
    const isOpposed = (gene) => geneScores[gene] < 0 !== geneScores[scored[0]] < 0;
    const drawn = scored.slice(0, data.drawing.rows).sort((i, j) => isOpposed(i) - isOpposed(j));
    const namings = [(gene) => shorten(nameOf(gene), 19), (gene) => shorten(ids[gene], 19), (gene) => shorten(ids[gene], 30)].map((each) => drawn.map(each));
    const names = namings.find((each) => new Set(each).size === drawn.length) ?? namings[1];
    charts.unshift(heatMap(view, drawn.map(valuesOf), names, title + (drawn.length < eligible.length ? ` (the best ${drawn.length})` : "")));
  }
  if (choice.kind === "group" && groups.positions) {
    const [from, to] = groups.flanks.map((each) => each[choice.row]);
    const [chromosome, ...ends] = ["chromosome", "start", "end"].map((name) => columnOf(groups, name).cells[choice.row]);
    charts.unshift(alongRegion(view, [...groups.members.subarray(from, to)].map(valuesOf), [...groups.positions.subarray(from, to)], ends, chromosome, title));
  }
  return charts;
}
