// The views of the report, as tables that can be sorted and searched.

const TABLE_STEP = 25;
const VIEW_TITLES = {dso: "Images"};

// How a cell of each type reads, and for names, what it is ordered by.
const NAME_FORMATS = {
  text: text => text,
  path: lastPart,
  place: ([name, offset]) => name === null ? offset : `${name}+${offset}`,
  source: ([file, line]) => `${lastPart(file)}:${line}`,
};
const NUMBER_FORMATS = {
  count: formatCount,
  number: String,
  real: real => real.toFixed(1),
  percent: formatPercent,
  duration: formatDuration,
  bar: meter,
};
const collator = new Intl.Collator("en", {numeric: true});

const table = {view: null, sortColumn: null, descending: true, shown: 0};

const isName = column => column.type in NAME_FORMATS;
const formatCell = (column, cell) =>
  cell === null ? "" : (NAME_FORMATS[column.type] ?? NUMBER_FORMATS[column.type])(cell);

// Columns with a title, unless all of their cells are unknown.
const visibleColumns = content => content.columns.map((column, index) => ({...column, index}))
  .filter(({title, index}) => title !== null && content.rows.some(row => row[index] !== null));

function compareRows(a, b) {
  const column = table.sortColumn;
  const [first, second] = [a[column.index], b[column.index]];
  if (first === null || second === null)
    return (first === null) - (second === null);
  const order = isName(column) ?
    collator.compare(formatCell(column, first), formatCell(column, second)) : first - second;
  return table.descending ? -order : order;
}

function matchingRows(content) {
  const search = byId("search").value.toLowerCase();
  const matches = (column, cell) => isName(column) && cell !== null &&
    plain(column.type === "path" ? cell : formatCell(column, cell)).toLowerCase().includes(search);
  const rows = content.rows.filter(
    row => !search || content.columns.some((column, index) => matches(column, row[index])));
  return table.sortColumn ? rows.sort(compareRows) : rows;
}

function headCell(column) {
  const isSorted = table.sortColumn?.index === column.index;
  const direction = table.descending ? "descending" : "ascending";
  const onclick = () => {
    table.descending = isSorted ? !table.descending : !isName(column);
    table.sortColumn = column;
    drawTable();
  };
  return html("th", {class: isName(column) ? "name" : null, "aria-sort": isSorted ? direction : null},
              column.title ? html("button", {onclick}, column.title) : null);
}

// A row's first name leads to its code. A caller is not what its row is about.
function bodyRow(content, columns, row) {
  const link = codeLink(rowFields(content, row));
  const linked = link.href && columns.find(column => isName(column) && column.title !== "Caller");
  return html("tr", {}, columns.map(column => {
    const cell = row[column.index];
    const content = formatCell(column, cell);
    if (!isName(column))
      return html("td", {}, content);
    return html("td", {class: "name", title: column.type === "path" ? cell : content},
                column === linked ? html("a", link, folded(content)) : folded(content));
  }));
}

function drawTable() {
  const content = data.tables[table.view];
  const columns = visibleColumns(content);
  const rows = matchingRows(content);
  const omitted = content.total - content.rows.length;

  show("table", html("thead", {}, html("tr", {}, columns.map(headCell))),
       html("tbody", {}, rows.slice(0, table.shown).map(row => bodyRow(content, columns, row))));
  show("table-note",
       `${formatCount(Math.min(table.shown, rows.length))} of ${counted(rows.length, "row")}.`,
       omitted ? ` Left out of this page: ${counted(omitted, "more row")}; -n 0 keeps all.` : null);
  byId("more").hidden = rows.length <= table.shown;
}

function chooseView(view) {
  Object.assign(table, {view, sortColumn: null, shown: TABLE_STEP});
  show("tabs", Object.keys(data.tables).map(name => html(
    "button", {"aria-pressed": name === view, onclick: () => chooseView(name)},
    name === "block" && data.sampled ? "Addresses" :
      VIEW_TITLES[name] ?? name[0].toUpperCase() + name.slice(1) + "s")));
  drawTable();
}

function showTables() {
  byId("search").oninput = drawTable;
  byId("more").onclick = () => {
    table.shown *= 4;
    drawTable();
  };
  chooseView(data.by);
}

