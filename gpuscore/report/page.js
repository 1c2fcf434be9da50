// The page's events: choosing a close-up, the slider, printing, and the URL fragment that keeps the state.
const closeUp = { members: [], title: "", key: "" };

function showCloseUp() {
  const choice = resolveChoice();
  const [title, members, about] = choice ? describeChoice(choice) : ["Close-up", [], "Choose any row of the tables above to see it over the samples."];
  const key = [choice?.kind, choice?.row, members.length, isResponse(choice) && members.filter(isGeneCalled).length].join();
  byId("chosen").textContent = title;
  byId("about").textContent = about;
  byId("members-box").hidden = !members.length;
  if (key !== closeUp.key) {
    byId("members-search").value = "";
    byId("close-ups").replaceChildren();
    for (const chart of choice ? createCharts(choice, title, members) : []) new Figure(byId("close-ups"), chart);
    Figure.fit(byId("close-ups"));
  }
  const calledCount = isResponse(choice) ? cellOf(columnOf(groups, "called"), choice.row) : 0;
  Object.assign(closeUp, { title, members, key, calledCount, isResponse: isResponse(choice) });
  tables.members.update();
}

function goTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function choose(choice, from) {
  const [before, page] = [state.choice, from.page];
  const line = document.activeElement.closest("tr")?.sectionRowIndex ?? 0;
  state.choice = choice;
  history.pushState(null, "", address());
  showCloseUp();
  for (const table of [tables.genes, tables.groups]) table?.show();
  const back = () => {
    if (from === tables.members) {
      state.choice = before;
      history.pushState(null, "", address());
      showCloseUp();
      from.show(page);
    }
    byId("back").hidden = true;
    goTo(from.box.closest("section"));
    byId(from.name).tBodies[0].rows[line]?.querySelector("button")?.focus();
  };
  Object.assign(byId("back"), { hidden: false, textContent: from === tables.members ? "Back to the group" : "Back to the table", onclick: back });
  goTo(byId("close-up"));
}

function address() {
  const parts = new URLSearchParams(hasRates ? { fdr: data.stops[state.stop] } : {});
  if (state.choice?.kind === "gene") parts.set("gene", keyOf(state.choice.row));
  if (state.choice?.kind === "group") parts.set(groups.noun, groupNames[state.choice.row]);
  return `#${parts}`;
}

function followAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const gene = parts.has("gene") ? range(genes.count).findIndex((row) => keyOf(row) === parts.get("gene")) : -1;
  const group = groupNames.indexOf(parts.get(groups?.noun));
  state.choice = gene >= 0 ? { kind: "gene", row: gene } : group >= 0 ? { kind: "group", row: group } : null;
  byId("back").hidden = true;
  // An FDR between two stops takes the lower, so that no more is called than was asked for.
  const fdr = Number(parts.get("fdr") ?? NaN);
  moveTo(fdr >= 0 ? Math.max(0, data.stops.findLastIndex((level) => level <= fdr)) : data.start);
  Figure.fit(document.body);
  if (state.choice) goTo(byId("close-up"));
}

function moveTo(stop) {
  state.stop = stop;
  const { advice, ...texts } = data.texts;
  for (const [id, each] of Object.entries(texts)) if (byId(id)) byId(id).textContent = each[stop];
  byId("nothing").hidden = !advice[stop];
  byId("advice").replaceChildren();
  for (const point of advice[stop].split("\n")) add(byId("advice"), "li", point);
  if (hasRates) Object.assign(byId("fdr"), { value: stop, ariaValueText: `${texts.level[stop]}: ${texts.count[stop]}` });
  for (const figure of figures) figure.drawn?.follow();
  for (const table of [tables.genes, tables.groups]) table?.update();
  showCloseUp();
}

function setPrinting(printing) {
  if (state.printing === printing) return;
  state.printing = printing;
  for (const table of Object.values(tables)) table?.show();
  for (const each of document.querySelectorAll("details")) each.open = printing && each.id !== "members-meanings";
}

const figures = Object.entries(data.charts).flatMap(([id, charts]) => charts.map((chart) => new Figure(byId(id), chart)));
const tables = { genes: createGeneTable(), groups: groups && createGroupTable(), members: createMemberTable() };
byId("groups-test")?.addEventListener("change", () => tables.groups.update());
// The count must not resize the slider under the pointer.
if (hasRates) byId("count").style.width = `${Math.max(...data.texts.count.map((text) => text.length))}ch`;
for (const button of document.querySelectorAll("[data-go]")) button.onclick = () => goTo(byId(button.dataset.go));
byId("fdr")?.addEventListener("input", (event) => moveTo(Number(event.target.value)));
byId("fdr")?.addEventListener("change", () => history.replaceState(null, "", address()));
addEventListener("hashchange", followAddress);
addEventListener("resize", () => state.printing || Figure.fit(document.body));
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", (event) => setPrinting(event.matches));
followAddress();
