// Annotated code. A link to it is #code=FUNCTION,ROW, so that the browser's Back button works.

const listings = data.code.functions;

// Names each source row's file, and finds the rows by address and by line.
function indexListing(listing) {
  let source = null;
  listing.byAddress = new Map();
  listing.byLine = new Map();
  listing.rows.forEach((row, index) => {
    if (Array.isArray(row)) {
      listing.byAddress.set("0x" + row[0], index);
      return;
    }
    row.file ??= source.file;
    source = row;
    if (!listing.byLine.has(`${row.file}:${row.line}`))
      listing.byLine.set(`${row.file}:${row.line}`, index);
  });
}

// The row of a listing that a place means: -1 for all of it, undefined if it is elsewhere.
function rowOfPlace(listing, {dso, address, symbol, file, line}) {
  if (listing.dso !== dso)
    return undefined;
  if (address)
    return listing.byAddress.get(address) ?? (address === listing.start ? -1 : undefined);
  if (symbol !== undefined && symbol !== listing.symbol)
    return undefined;
  return file ? listing.byLine.get(`${file}:${line}`) : -1;
}

// Generated code may have several versions at one address; a block's count tells them apart.
function findCode(place) {
  const found = listings.map((listing, index) => [index, rowOfPlace(listing, place)])
    .filter(([, row]) => row !== undefined);
  const best = found.find(([index, row]) => listings[index].rows[row]?.[2] === place.count);
  return found.length ? "#code=" + (place.count && best || found[0]) : null;
}

const codeLink = place => ({href: findCode(place)});

function openCode(href) {
  location.hash = href;
}

function linkedText(text, href) {
  return href ? html("a", {href}, text) : text;
}

function branchNotes(count, {taken, targets = [], ways = 0}) {
  const notes = targets.map(([name, dso, address, times]) => html("div", {}, meter(times / count),
    `${formatShare(times, count)} (${formatCount(times)}) to `,
    linkedText(folded(name), findCode({dso, address}))));
  if (ways > targets.length)
    notes.push(html("div", {}, "and " + counted(ways - targets.length, "more target")));
  if (taken !== undefined)
    notes.push(meter(taken / count), `taken ${formatShare(taken, count)} (${formatCount(taken)})`);
  return notes;
}

function instructionRow(listing, highest, [address, text, count, branch = {}]) {
  const inside = listing.byAddress.get(branch.to);
  const href = inside === undefined ? branch.to && findCode({dso: listing.dso, address: branch.to}) :
                                      `#code=${listings.indexOf(listing)},${inside}`;
  return html("tr", {class: count ? null : "idle"},
    html("td", {class: "share", style: `--level: ${count / highest}`},
         count ? formatShare(count, listing.weight) : null),
    html("td", {}, formatCount(count)),
    html("td", {class: "address"}, address),
    html("td", {class: "name", title: href ? text : null}, linkedText(folded(text), href)),
    html("td", {class: "name"}, branchNotes(count, branch)));
}

function sourceRow({file, line, code}) {
  return html("tr", {class: "source"}, html("td", {colspan: 2}),
    html("td", {class: "name", colspan: 3},
         html("span", {class: "where", title: file}, `${lastPart(file)}:${line}  `),
         html("b", {}, code?.trim())));
}

function listingNote(listing) {
  const omitted = listing.length - listing.byAddress.size;
  return [
    `${counted(listing.weight, unit)}, ${formatShare(listing.weight, totalWeight)} of all` +
    `${data.sampled ? " (an estimate)" : ""}, in ${listing.dso}.`,
    omitted && `Left out: ${formatCount(omitted)} of its instructions, those without a count first; ` +
               "itrace annotate shows all.",
    listing.raw && "These are raw words: itrace was built without Capstone.",
  ].filter(Boolean).join(" ");
}

// Without a row to mark, it scrolls to the hottest.
function drawListing(listing, marked) {
  const counts = listing.rows.map(row => row[2] ?? 0);
  const highest = counts.reduce((a, b) => Math.max(a, b), 1);
  const rows = listing.rows.map(
    row => Array.isArray(row) ? instructionRow(listing, highest, row) : sourceRow(row));

  show("code-title", listing.symbol ?? `Code without a symbol at ${listing.name}`);
  show("code-note", listingNote(listing));
  show("listing", html("thead", {}, html("tr", {},
         ["Share", byPeriod ? "Events" : data.sampled ? "Samples" : "Count", "Address"]
           .map(title => html("th", {}, title)),
         html("th", {class: "name"}, "Instruction"), html("th", {class: "name"}, "Branch"))),
       html("tbody", {}, rows));
  rows[marked]?.classList.add("marked");
  (rows[marked] ?? rows[counts.indexOf(highest)])?.scrollIntoView({block: "center"});
}

function followLocation() {
  const [, index, row] = /^#code=(\d+),(-?\d+)$/.exec(location.hash) ?? [];
  if (!listings[index]) {
    byId("code").close();
    return;
  }
  if (!byId("code").open)
    byId("code").showModal();
  byId("code-choice").value = index;
  drawListing(listings[index], row);
}

function setUpCode() {
  const omitted = data.code.total - listings.length;
  const weight = listings.reduce((sum, listing) => sum + listing.weight, 0);

  listings.forEach(indexListing);
  show("code-choice", listings.map((listing, value) => html(
    "option", {value}, `${formatShare(listing.weight, totalWeight)} ${folded(listing.name)}`)));
  byId("code-choice").onchange = event => openCode(`#code=${event.target.value},-1`);
  byId("code-close").onclick = () => byId("code").close();
  byId("code").onclose = () => {
    if (!byId("code").open && location.hash.startsWith("#code="))
      location.hash = "closed";
  };
  addEventListener("hashchange", followLocation);
  if (omitted)
    byId("footer").append(
      `. The page has the code of ${counted(listings.length, "function")}, which hold ` +
      `${formatShare(weight, totalWeight)} of all ${unit}s. Left out: ${formatCount(omitted)} more; ` +
      "itrace annotate shows any whose code is found.");
}

