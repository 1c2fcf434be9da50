// A table that can be searched, sorted, paged, printed and taken away.
const [PAGE, MOST_PRINTED] = [15, 2000];
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

function format(column, value) {
  if (column.kind === "text") return value;
  if (Number.isNaN(value)) return "";
  const size = Math.abs(value);
  if (column.kind === "whole" || (size >= 100 && size < 1e6)) return whole(value);
  return size && (size < 1e-4 || size >= 1e6) ? value.toExponential(1) : value.toPrecision(3);
}

class Table {
  // `list(query)` gives the rows, best first, and a sentence about them. A column may have `choose` and `look`;
  // `full`, for what is exported; and `hidden`, if it is only exported. `about` has `getName`, and may have `isChosen`,
  // `isCalled`, `getCalledCount` (with the rows that the page lacks) and `shown`, the columns in the screen's order.
  constructor(name, columns, list, about) {
    Object.assign(this, { name, columns, list, about, page: 0, sorted: null, direction: 1, box: byId(`${name}-box`) });
    this.shown = (about.shown ?? columns).filter((column) => !column.hidden);
    const [heads, meanings] = [add(byId(name).tHead, "tr"), this.box.querySelector("dl")];
    for (const column of this.shown) {
      const head = add(heads, "th", "", { className: column.kind, scope: "col", title: applyRowNoun(column.meaning) });
      head.dataset.name = column.name;
      add(head, "button", column.name).onclick = () => this.sort(column, head);
      add(meanings, "dt", column.name);
      add(meanings, "dd", `${applyRowNoun(column.meaning)}.`);
    }
    byId(`${name}-search`).oninput = () => this.update();
    this.uncalledBox = byId(`${name}-uncalled`);
    this.uncalledBox.onchange = () => this.update();
    this.uncalledBox.parentNode.hidden = !hasRates || !about.isCalled;
    [this.previous, this.place, this.next] = byId(`${name}-pager`).children;
    this.previous.onclick = () => this.show(this.page - 1);
    this.next.onclick = () => this.show(this.page + 1);
    for (const button of this.box.querySelectorAll("[data-take]")) button.onclick = () => this.take(button.dataset.take);
  }

  // A third click brings back the first order.
  sort(column, head) {
    [this.sorted, this.direction] = this.sorted !== column ? [column, 1] : this.direction > 0 ? [column, -1] : [null, 1];
    for (const other of head.parentNode.children) other.removeAttribute("aria-sort");
    if (this.sorted) head.setAttribute("aria-sort", this.direction > 0 ? "ascending" : "descending");
    this.update();
  }

  update() {
    this.query = byId(`${this.name}-search`).value.trim();
    [this.rows, this.sentence] = this.list(this.query, this.uncalledBox.checked);
    if (this.query) this.sentence = `Filtered by the search “${this.query}”. ${this.sentence}`;
    if (this.sorted) {
      const [cells, compare] = [[], this.sorted.kind === "text" ? inOrder : (a, b) => a - b];
      for (const row of this.rows) cells[row] = cellOf(this.sorted, row);
      const blank = (row) => cells[row] === "" || Number.isNaN(cells[row]);
      this.rows.sort((i, j) => (blank(i) || blank(j) ? blank(i) - blank(j) : this.direction * compare(cells[i], cells[j])));
    }
    this.show(0);
  }

  show(page = this.page) {
    const [body, pages] = [byId(this.name).tBodies[0], Math.ceil(this.rows.length / PAGE)];
    this.page = Math.max(0, Math.min(page, pages - 1));
    const hasOnlyCandidates = !this.query && !this.selectExported().length;
    const [first, most] = state.printing ? [0, hasOnlyCandidates ? PAGE : MOST_PRINTED] : [this.page * PAGE, PAGE];
    const rows = this.rows.slice(first, first + most);
    body.replaceChildren();
    for (const row of rows) {
      const line = add(body, "tr");
      if (this.about.isChosen?.(row)) line.setAttribute("aria-current", "true");
      for (const column of this.shown) {
        const text = format(column, cellOf(column, row));
        const cell = add(line, "td", "", { className: `${column.kind} ${column.look?.(row) ?? ""}` });
        if (column.choose && text.trim()) add(cell, "button", text).onclick = () => column.choose(row, this);
        else cell.textContent = text;
        cell.classList.toggle("long", text.length > 18);
      }
    }
    const leftOut = state.printing && rows.length < this.rows.length;
    this.say(leftOut ? `Printed: the first ${whole(rows.length)} of ${whole(this.rows.length)} rows.` : "");
    byId(this.name).parentNode.hidden = byId(`${this.name}-meanings`).hidden = !pages;
    byId(`${this.name}-pager`).hidden = pages < 2;
    this.place.textContent = `Rows ${whole(first + 1)} to ${whole(first + rows.length)} of ${whole(this.rows.length)}`;
    // A button that is disabled outright would drop the keyboard's place.
    this.previous.ariaDisabled = this.page === 0;
    this.next.ariaDisabled = this.page + 1 >= pages;
    for (const button of this.box.querySelectorAll("[data-take]")) button.ariaDisabled = !pages;
  }

  say(more) {
    byId(`${this.name}-status`).textContent = `${this.sentence} ${more}`.trim();
  }

  // An export passes for a list of calls, so it has uncalled rows only on request, and then its name says so.
  selectExported() {
    return hasRates && this.about.isCalled && !this.uncalledBox.checked ? this.rows.filter(this.about.isCalled) : this.rows;
  }

  getFileName(rows) {
    const calledCount = hasRates && this.about.isCalled ? rows.filter(this.about.isCalled).length : rows.length;
    const filter = this.query ? "filtered" : calledCount < this.about.getCalledCount?.() ? `strongest ${rows.length}` : "";
    return [calledCount < rows.length && "with uncalled", this.about.getName(), filter, hasRates && `fdr ${data.stops[state.stop]}`].filter(Boolean).join(" ");
  }

  take(way) {
    const rows = this.selectExported();
    const omittedCount = this.rows.length - rows.length;
    const omitted = omittedCount ? `${counted(omittedCount, "uncalled row")} left out: tick “Include uncalled” for those.` : "";
    if (!rows.length) return this.say(`There is no called row to export. ${omitted}`);
    const columns = way === "ids" ? this.columns.slice(0, 1) : this.columns;
    const exact = (column, cell) => (column.cells instanceof Float32Array ? Number(cell.toPrecision(7)) : cell);
    const table = rows.map((row) => columns.map((column) => column.full?.(row) ?? exact(column, cellOf(column, row))));
    if (way !== "ids") table.unshift(columns.map((column) => column.name));
    if (way === "xlsx" || way === "tsv") {
      (way === "xlsx" ? saveXlsx : saveTsv)(table, this.getFileName(rows));
      this.say(omitted);
    } else this.say(copy(table) ? `Copied ${counted(rows.length, way === "ids" ? "id" : "row")}. ${omitted}` : "The browser did not allow copying.");
  }
}
