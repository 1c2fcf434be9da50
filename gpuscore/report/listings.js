// The page's three tables: their columns, and which rows each lists.
const { genes, groups } = data;
const [ids, geneScores] = [genes.columns[0].cells, columnOf(genes, "score").cells];
const groupNames = groups?.columns[0].cells ?? [];

const isCalled = (table, row) => table.first[row] <= state.stop;
const isPresent = (group) => !groups.presence || cellOf(columnOf(groups, groups.presence), group) > 0;
const nameOf = (gene) => genes.columns[genes.nameColumn].cells[gene] || ids[gene];
const membersOf = (group) => [...groups.members.subarray(groups.starts[group], groups.stops[group])];
const isChosen = (kind) => (row) => state.choice?.kind === kind && resolveChoice().row === row;

// What names a gene in the address, where ids repeat or there are several responses too.
function keyOf(gene) {
  const occurrence = columnOf(genes, "occurrence")?.cells[gene];
  return (groups?.noun === "response" ? `${groupNames[genes.view[gene]]}: ` : "") + ids[gene] + (occurrence > 1 ? ` (${occurrence})` : "");
}

// The first column chooses its row. One more says whether the row is called, and which way.
function withCalls(table, kind) {
  const [first, ...others] = table.columns;
  const columns = [{ ...first, choose: (row, from) => choose({ kind, row }, from) }, ...others];
  if (!hasRates || !table.first) return columns;
  const scores = columnOf(table, "score").cells;
  const sides = (row) => data.sides[table.view?.[row] ?? 0];
  const side = (row) => (sides(row).length < 2 ? "yes" : sides(row)[+(scores[row] < 0)]);
  const called = {
    name: "called",
    kind: "text",
    meaning: "Whether its q-value is within the FDR, and if so which way it changes",
    get: (row) => (isCalled(table, row) ? side(row) : "no"),
    look: (row) => (!isCalled(table, row) ? "" : scores[row] < 0 ? "down" : "up"),
  };
  return columns.toSpliced(columns.indexOf(columnOf(table, "q_value")), 0, called);
}

// The rows that match a search; or else the called ones, or the best candidates if there is none.
function listCalled(rows, { ranks, includesUncalled, isRowCalled, noun, total }) {
  if (ranks) {
    const found = selectMatches(rows, ranks);
    const part = hasRates ? `, ${whole(found.filter(isRowCalled).length)} called` : "";
    return [found, `${counted(found.length, noun)} found${genes.isCut ? " among those on this page" : ""}${part}.`];
  }
  if (!hasRates) return [rows, `${counted(rows.length, noun)}.`];
  if (!total) return [rows, `No ${noun} is called. These are the best candidates, not findings.`];
  const called = rows.filter(isRowCalled);
  if (includesUncalled) return [rows, `${counted(rows.length, noun)}, ${whole(called.length)} called.`];
  return [called, `${called.length < total ? `The strongest ${whole(called.length)} of ` : ""}${counted(total, noun)} called.`];
}

function geneColumns() {
  const columns = withCalls(genes, "gene");
  const home = groups?.geneColumn;
  if (home) home.choose = (gene, from) => choose({ kind: "group", row: home.now[gene] - 1 }, from);
  return home ? columns.toSpliced(columns.indexOf(columnOf(genes, "q_value")) + 1, 0, home) : columns;
}

const isGeneCalled = (gene) => isCalled(genes, gene);

function createGeneTable() {
  const [noun, getCalledCount] = [groups?.noun === "response" ? "association" : data.rowNoun, () => data.counts[state.stop]];
  const list = (query, includesUncalled) =>
    listCalled(range(genes.count), { ranks: query && rankRows(genes, query), includesUncalled, isRowCalled: isGeneCalled, noun, total: getCalledCount() });
  return new Table("genes", geneColumns(), list, { getName: () => `${data.rowNoun}s`, isChosen: isChosen("gene"), isCalled: isGeneCalled, getCalledCount });
}

// A module's called genes, a set's leading ones, or a region's probes.
function leadersOf(group) {
  const members = membersOf(group);
  if (groups.geneColumn) return members.filter((gene) => cellOf(groups.geneColumn, gene) === groupNames[group]).sort((i, j) => i - j);
  if (groups.noun === "response") return members.filter((gene) => isCalled(genes, gene));
  if (!groups.leading) return groups.positions ? members : members.sort((i, j) => i - j);
  const side = data.sides[0].length > 1 && columnOf(groups, "score").cells[group] < 0 ? -1 : 1;
  return members.sort((i, j) => side * (geneScores[j] - geneScores[i])).slice(0, groups.leading[group]);
}

function createGroupTable() {
  const leaders = {
    name: groups.leading ? "leading_genes" : "genes",
    kind: "text",
    meaning: groups.leading ? "Its genes that lie furthest to its side, strongest first" : "Its first genes. A download has all that this page holds",
    get: (row) => listNames(leadersOf(row), 5),
    full: (row) => leadersOf(row).map((gene) => ids[gene]).join(";"),
  };
  const listsMeans = () => byId("groups-test")?.value === "mean";
  const isGroupCalled = (row) => (listsMeans() ? groups.meanFirst[row] <= state.stop : isCalled(groups, row));
  const getCalledCount = () => (listsMeans() ? groups.meanTotals : groups.totals)[state.stop];
  function list(query, includesUncalled) {
    const [rows, total] = [range(groupNames.length).filter(isPresent), getCalledCount()];
    const ranks = query && rankRows(groups, query, groups.columns.slice(0, 1));
    if (ranks) {
      const geneRanks = rankRows(genes, query);
      for (const row of rows) ranks[row] = membersOf(row).reduce((best, gene) => Math.min(best, geneRanks[gene]), ranks[row]);
    }
    const listed = groups.first ? rows.filter(isGroupCalled).length : rows.length;
    byId("groups-cut").hidden = !(listed < total || groups.isCut);
    if (groups.first) {
      const qMeans = listsMeans() && columnOf(groups, "q_mean").cells;
      if (qMeans) rows.sort((i, j) => qMeans[i] - qMeans[j]);
      const [found, sentence] = listCalled(rows, { ranks, includesUncalled, isRowCalled: isGroupCalled, noun: groups.noun, total });
      return [found, (qMeans ? "By q_mean, the test that the set's mean changes at all: " : "") + sentence];
    }
    const found = ranks ? selectMatches(rows, ranks) : rows;
    if (total === 0) return [found, `There is no ${groups.noun} at this FDR.`];
    return [found, ranks ? `${counted(found.length, groups.noun)} found.` : `${listed < total ? `The strongest ${whole(listed)} of ` : ""}${counted(total ?? listed, groups.noun)}.`];
  }
  const columns = withCalls(groups, "group");
  const shown = columns.toSpliced(columns.indexOf(columnOf(groups, "q_value")) + 1 || columns.length, 0, leaders);
  const getName = () => `${groups.noun}s${listsMeans() ? " by q_mean" : ""}`;
  return new Table("groups", [...columns, leaders], list, { getName, shown, getCalledCount, isChosen: isChosen("group"), isCalled: groups.first && isGroupCalled });
}

function listNames(rows, maxCount) {
  const names = [...new Set(rows.slice(0, 50).map(nameOf))];
  return names.slice(0, maxCount).join(", ") + (names.length > maxCount ? ", …" : "");
}

// A group lists all its members. A response has every gene as a member, so it lists the called ones.
function createMemberTable() {
  function list(query, includesUncalled) {
    const members = closeUp.isResponse && !includesUncalled && !query ? closeUp.members.filter(isGeneCalled) : [...closeUp.members];
    const rows = query ? selectMatches(members, rankRows(genes, query)) : members;
    return [rows, `${counted(rows.length, data.rowNoun)}${hasRates ? `, ${whole(rows.filter(isGeneCalled).length)} called` : ""}.`];
  }
  return new Table("members", geneColumns(), list, { getName: () => closeUp.title, isCalled: isGeneCalled, getCalledCount: () => closeUp.calledCount });
}
