// The views of the report, as tables that can be sorted and searched.

const TABLE_STEP = 25;
const VIEW_TITLES = {dso: "Images"};
const VIEW_LINKS = {block: linkToAddress, edge: linkToAddress, loop: linkToAddress, dso: linkToImage,
                    function: linkToFunction, caller: linkToFunction,
                    line: row => row.file ? linkToLine(row) : linkToFunction(row)};

// What the titles mean that do not say so themselves.
const COLUMN_MEANINGS = {
  "Cumul.": "the share of this row and all heavier ones",
  "block Count": "how often the block was entered; a block is a series of instructions up to a branch",
  "line Count": "how often the line's most frequent instruction ran",
  "edge Share": "of all branches",
  Len: "its length in instructions",
  Revisit: "the mean time from one entry of the block to the next by the same thread",
  Ratio: "how many of the branch's runs went to this target",
  Entries: "how often the loop was started",
  Trips: "iterations for each entry, on average",
  Depth: "1 for an outermost loop, 2 for one inside that, and so on",
  "line Inlined": "the function that the line was inlined from",
  Inlined: "the compiler put its code into its callers, so its calls cannot be counted",
  "In syscalls": "the part of the time that was spent in system calls, asleep or not",
  "Off CPU": "the part of the time for which the thread was interrupted or preempted",
  IPC: "instructions per cycle",
  "By period": "the share of the events that the samples stand for",
};

// How a cell of each type reads.
const NAME_FORMATS = {
  text: text => text,
  path: lastPart,
  address: text => text,
  place: ([name, offset]) => name === null ? offset : `${name}+${offset}`,
  source: ([file, line]) => `${lastPart(file)}:${line}`,
};
const NUMBER_FORMATS = {
  count: formatCount,
  number: String,
  real: real => real.toFixed(1),
  rate: rate => rate.toFixed(2),
  percent: formatPercent,
  duration: formatDuration,
  bar: meter,
};
const collator = new Intl.Collator("en", {numeric: true});

const table = {view: null, sortColumn: null, descending: true};

const isName = column => column.type in NAME_FORMATS;
const formatCell = (column, cell) =>
  cell === null ? "" : (NAME_FORMATS[column.type] ?? NUMBER_FORMATS[column.type])(cell);
const meaningOf = ({title}) => COLUMN_MEANINGS[`${table.view} ${title}`] ?? COLUMN_MEANINGS[title];
const rowsShown = () => Math.max(Number(state.get("rows")) || 0, TABLE_STEP);

// Columns with a title, unless all of their cells are unknown.
const visibleColumns = content => content.columns.map((column, index) => ({...column, index}))
  .filter(({title, index}) => title !== null && content.rows.some(row => row[index] !== null));

function compareCells(column, first, second) {
  if (column.type === "place")
    return collator.compare(first[0] ?? "", second[0] ?? "") || compareHex(first[1], second[1]);
  if (column.type === "address")
    return compareHex(first, second);
  return isName(column) ? collator.compare(formatCell(column, first), formatCell(column, second)) :
                          first - second;
}

function compareRows(a, b) {
  const column = table.sortColumn;
  const [first, second] = [a[column.index], b[column.index]];
  if (first === null || second === null)
    return (first === null) - (second === null);
  return compareCells(column, first, second) * (table.descending ? -1 : 1);
}

// It looks at the names and ids that are shown, and at whole paths only for a text with a slash.
function matchingRows(content, columns) {
  const search = searchText("search");
  const searched = columns.filter(column => isName(column) || column.type === "number");
  const textOf = (column, cell) => cell === null || !search.includes("/") ? formatCell(column, cell) :
    column.type === "path" ? cell : column.type === "source" ? cell.join(":") : formatCell(column, cell);
  const rows = content.rows.filter(row => !search || searched.some(
    column => plain(textOf(column, row[column.index])).toLowerCase().includes(search)));
  return table.sortColumn ? rows.sort(compareRows) : rows;
}

function headCell(column) {
  const isSorted = table.sortColumn?.index === column.index;
  const direction = table.descending ? "descending" : "ascending";
  const onclick = () => {
    const descends = isSorted ? !table.descending : !isName(column);
    state.set({sort: column.title, order: descends ? "desc" : "asc"});
    showTable();
    byId("table").querySelector("[aria-sort] button").focus();
  };
  return html("th", {class: isName(column) ? "name" : column.type, title: meaningOf(column) ?? null,
                     "aria-sort": isSorted ? direction : null},
              column.title ? html("button", {onclick}, column.title) : null);
}

// A row's first name leads to its code. The others are not what the row is about.
function bodyRow(content, columns, row) {
  const href = VIEW_LINKS[table.view]?.(rowFields(content, row));
  const linked = href && columns.find(
    column => isName(column) && !["Caller", "Kind", "Inlined"].includes(column.title) && row[column.index] !== null);
  return html("tr", {}, columns.map(column => {
    const cell = row[column.index];
    const text = formatCell(column, cell);
    if (!isName(column))
      return html("td", {class: column.type}, text);
    return html("td", {class: "name", title: column.type === "path" ? cell : text},
                html("div", {}, linkedText(folded(text), column === linked && href)));
  }));
}

function tableNote(content, rows) {
  const omitted = content.total - content.rows.length;
  return (rows.length ? `${formatCount(Math.min(rowsShown(), rows.length))} of ${counted(rows.length, "row")}.` :
          searchText("search") ? `No row matches "${byId("search").value.trim()}".` : "There are no rows.") +
         (omitted ? ` Left out of this page: ${counted(omitted, "more row")}; -n 0 keeps all.` : "");
}

function chooseView(view) {
  state.set({view, sort: null, order: null, rows: null});
  showTable();
}

function drawTabs() {
  keepingFocus("tabs", () => show("tabs", Object.keys(counts.tables).map(name => html(
    "button", {"aria-pressed": name === table.view, tabindex: name === table.view ? 0 : -1,
               onclick: () => chooseView(name)},
    name === "block" && data.sampled ? "Addresses" : VIEW_TITLES[name] ?? capitalised(name) + "s"))));
}

function showTable() {
  table.view = Object.hasOwn(counts.tables, state.get("view")) ? state.get("view") : data.by;

  const content = counts.tables[table.view];
  const columns = visibleColumns(content);

  table.sortColumn = columns.find(({title}) => title === state.get("sort"));
  table.descending = state.get("order") === "desc";
  byId("search").value = state.get("search") ?? "";

  const rows = matchingRows(content, columns);

  drawTabs();
  show("table", html("thead", {}, html("tr", {}, columns.map(headCell))),
       html("tbody", {}, rows.slice(0, rowsShown()).map(row => bodyRow(content, columns, row))));
  show("table-note", tableNote(content, rows));
  show("table-key", columns.filter(meaningOf).map(
    column => html("span", {}, html("b", {}, column.title), `: ${meaningOf(column)}. `)));
  byId("more").hidden = rows.length <= rowsShown();
}

function setUpTable() {
  byId("search").oninput = () => {
    state.set({search: byId("search").value});
    showTable();
  };
  byId("more").onclick = () => {
    const first = rowsShown();
    state.set({rows: 4 * first});
    showTable();
    byId("table").tBodies[0].rows[first].querySelector("a")?.focus({preventScroll: true});
  };
  moveByArrows("tabs", "button");
  moveByArrows("table", "td a");
  state.follow(["view", "sort", "order", "search", "rows"], showTable);
}

