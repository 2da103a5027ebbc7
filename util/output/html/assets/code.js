// Annotated code. A link names a function, and may give an offset in it.

const NO_CODE = {code: null, in: null, copy: null, at: null};
const ROWS_PER_PAGE = 20;

const code = {listings: [], shown: null, isClosing: false};

// A listing's rows are instructions, and before those of each source line a row with that line.
function indexListing(listing) {
  const starts = new Set(listing.blocks);
  let line = null, block = null;

  listing.instructions = [];
  listing.lines = [];
  listing.byAddress = new Map();
  for (const row of listing.rows) {
    if (!Array.isArray(row)) {
      line = {file: line?.file, ...row, instructions: [],
              inlined: (row.inlined ?? []).map(index => counts.code.inlined[index][0])};
      listing.lines.push(line);
      continue;
    }
    const [address, text, cost, branch = {}] = row;
    const [count, weight] = Array.isArray(cost) ? cost : [cost, cost];
    if (!block || !count || starts.has(address))
      block = [];
    const instruction = {address, text, count, weight, branch, line, block,
                         offset: BigInt("0x" + address) - BigInt(listing.start)};
    block.push(instruction);
    line?.instructions.push(instruction);
    listing.instructions.push(instruction);
    listing.byAddress.set("0x" + address, instruction);
  }
}

// Static functions and versions of generated code may share a name, so they are numbered.
function indexCode() {
  const copies = new Map();
  const omitted = counts.code.total - counts.code.functions.length;

  code.listings = counts.code.functions;
  for (const listing of [...code.listings].sort((a, b) => compareHex(a.start, b.start))) {
    const name = JSON.stringify([listing.id, lastPart(listing.dso)]);
    copies.set(name, (copies.get(name) ?? 0) + 1);
    listing.key = {code: listing.id, in: lastPart(listing.dso),
                   copy: copies.get(name) > 1 ? String(copies.get(name)) : null};
    if (!listing.instructions)
      indexListing(listing);
  }
  show("code-choice", code.listings.map((listing, value) => html(
    "option", {value}, `${formatShare(listing.weight, counts.total)} ${folded(listing.name)}`)));
  show("footer", "Made by itrace " + data.version, !omitted ? null :
       `. The page has the code of ${counted(code.listings.length, "function")}, which hold ` +
       `${formatShare(sumOf(code.listings, listing => listing.weight), counts.total)} of all ` +
       `${weightName()}. Left out: ${formatCount(omitted)} more; itrace annotate shows any whose code is found.`);
}

const weightOf = instructions => sumOf(instructions, instruction => instruction.weight);
const hottestOf = instructions => largestOf(instructions, instruction => instruction.weight);
const countOf = instructions => largestOf(instructions, instruction => instruction.count).count;

// Of the heaviest instructions, the first one of the longest block.
function hottestInstruction(listing) {
  const highest = hottestOf(listing.instructions)?.weight;
  return largestOf(listing.instructions.filter(({weight}) => weight === highest),
                   ({block}) => block.length);
}

function linkTo(listing, instruction) {
  const keys = {...listing.key, at: instruction?.offset.toString(16) ?? null};
  return "#" + new URLSearchParams(Object.entries(keys).filter(([, value]) => value !== null));
}

// These give a link, or null if the page does not have that code.

// Generated code may have several versions at one address; a block's count tells them apart.
function linkToAddress({dso, address, count}) {
  const found = code.listings.filter(listing => listing.dso === dso && listing.byAddress.has(address));
  const listing = found.find(({byAddress}) => byAddress.get(address).count === count) ?? found[0];
  return listing ? linkTo(listing, listing.byAddress.get(address)) : null;
}

// Without a name and an address, nothing says which of an image's routines is meant.
function linkToFunction({dso, symbol, address, inlined}) {
  if (inlined)
    return linkToHottestLine(linesIn(dso, ({inlined}) => inlined.includes(symbol)));
  const listing = code.listings.find(listing => listing.dso === dso &&
    (address ? listing.start === address : symbol && listing.symbol === symbol));
  return listing ? linkTo(listing) : null;
}

function linkToImage({dso}) {
  const listing = code.listings.find(listing => listing.dso === dso);
  return listing ? linkTo(listing) : null;
}

function linesIn(dso, isWanted) {
  return code.listings.filter(listing => listing.dso === dso).flatMap(listing =>
    listing.lines.filter(line => isWanted(line, listing))
      .map(line => ({listing, ...line, hottest: hottestOf(line.instructions)})));
}

function linkToHottestLine(lines) {
  const line = largestOf(lines, line => weightOf(line.instructions));
  return line ? linkTo(line.listing, line.hottest) : null;
}

// An inlined line has a row for each copy, which its count tells apart. Else the hottest will do.
function linkToLine({dso, symbol, file, line, count}) {
  const copies = linesIn(dso, (copy, listing) =>
    copy.line === line && copy.file === file && (!symbol || listing.symbol === symbol));
  const own = copies.filter(copy => countOf(copy.instructions) === count);
  return linkToHottestLine(own.length ? own : copies);
}

const linkedText = (text, href) => href ? html("a", {href}, text) : text;

function branchNotes(count, {taken, targets = [], ways = 0}) {
  const notes = targets.map(([name, dso, address, times]) => html("div", {}, meter(times / count),
    `${formatShare(times, count)} (${formatCount(times)}) to `,
    linkedText(folded(name), linkToAddress({dso, address}))));
  if (ways > targets.length)
    notes.push(html("div", {}, "and " + counted(ways - targets.length, "more target")));
  if (taken !== undefined)
    notes.push(meter(taken / count), `taken ${formatShare(taken, count)} (${formatCount(taken)})`);
  return notes;
}

function instructionRow(listing, highest, {address, text, count, weight, branch}) {
  const inside = listing.byAddress.get(branch.to);
  const href = inside ? linkTo(listing, inside) :
                        branch.to && linkToAddress({dso: listing.dso, address: branch.to});
  return html("tr", {class: count ? null : "idle", tabindex: -1},
    html("td", {class: "share", style: `--level: ${weight / highest}`},
         count ? formatShare(weight, listing.weight) : null),
    isTimed() ? html("td", {}, count ? formatWeight(weight) : null) : [],
    html("td", {}, formatCount(count)),
    html("td", {class: "address"}, address),
    html("td", {class: "name", title: href ? text : null}, linkedText(folded(text), href)),
    html("td", {class: "name"}, branchNotes(count, branch)));
}

// In a trace, a line ran as often as the most frequent of its instructions.
function sourceRow(listing, {file, line, code, inlined, instructions}) {
  const weight = weightOf(instructions);
  return html("tr", {class: weight ? "source" : "source idle"},
    html("td", {}, weight ? formatShare(weight, listing.weight) : null),
    isTimed() ? html("td", {}, weight ? formatWeight(weight) : null) : [],
    html("td", {}, formatCount(data.sampled ? weight : countOf(instructions))),
    html("td", {class: "name", colspan: 3},
         html("span", {class: "where", title: file}, `${lastPart(file)}:${line}  `),
         html("b", {}, code?.trim()),
         inlined.length ? html("span", {class: "where"}, `  (${folded(inlined[0])}, inlined)`) : null));
}

function listingNote(listing) {
  const omitted = listing.length - listing.instructions.length;
  return [
    `${weighed(listing.weight)}, ${formatShare(listing.weight, counts.total)} of all` +
    `${data.sampled ? " (an estimate)" : ""}, in ${listing.dso}.`,
    omitted && `Left out: ${formatCount(omitted)} of its instructions, those without a count first; ` +
               "itrace annotate shows all.",
    listing.raw && "These are raw words: itrace was built without Capstone.",
    "Up and Down move, Enter follows a branch, Backspace goes back.",
  ].filter(Boolean).join(" ");
}

function drawListing(listing) {
  const highest = Math.max(hottestOf(listing.instructions)?.weight ?? 0, 1);
  const rows = listing.instructions.flatMap(instruction => {
    const {line} = instruction;
    instruction.row = instructionRow(listing, highest, instruction);
    if (line?.instructions[0] !== instruction)
      return [instruction.row];
    line.row = sourceRow(listing, line);
    return [line.row, instruction.row];
  });

  byId("code-choice").value = code.listings.indexOf(listing);
  show("code-title", listing.symbol ??
    (listing.name.startsWith("0x") ? `Code without a symbol at ${listing.name}` : listing.name));
  show("code-note", listingNote(listing));
  show("listing", html("thead", {}, html("tr", {},
         ["Share", ...isTimed() ? [capitalised(counts.weight)] : [],
          data.sampled ? capitalised(unit) + "s" : "Count", "Address"]
           .map(title => html("th", {}, title)),
         html("th", {class: "name"}, "Instruction"), html("th", {class: "name"}, "Branch"))),
       html("tbody", {}, rows));
}

const currentIndex = () =>
  code.shown?.instructions.findIndex(({row}) => row.classList.contains("current"));

function makeCurrent(instruction, takesFocus = true) {
  for (const row of byId("listing").querySelectorAll(".current")) {
    row.classList.remove("current");
    row.tabIndex = -1;
  }
  instruction.row.classList.add("current");
  instruction.row.tabIndex = 0;
  if (takesFocus)
    instruction.row.focus({preventScroll: true});
}

// Marks the block that the address names, or else the hottest, unless the reader has moved on.
function showPlace(listing, takesFocus) {
  const target = listing.instructions.find(({offset}) => offset.toString(16) === state.get("at")) ??
                 hottestInstruction(listing);
  const {scroll, current} = history.state ?? {};

  if (!target)
    return;
  for (const {row, line} of target.block) {
    row.classList.add("marked");
    line?.row.classList.add("marked");
  }
  makeCurrent(listing.instructions[current] ?? target, takesFocus);
  if (scroll === undefined)
    target.row.scrollIntoView({block: "center"});
  else
    byId("code-scroll").scrollTop = scroll;
}

function followCode(takesFocus = true) {
  if (code.isClosing) {
    code.isClosing = false;
    state.set(NO_CODE);
  }
  if (state.get("code") === null) {
    byId("code").close();
    return;
  }
  if (!byId("code").open)
    byId("code").showModal();
  code.shown = code.listings.find(
    ({key}) => Object.entries(key).every(([name, value]) => state.get(name) === value));
  if (code.shown) {
    drawListing(code.shown);
    showPlace(code.shown, takesFocus);
    return;
  }
  byId("code-choice").value = "";
  show("code-title", state.get("code"));
  show("code-note", "This page does not have that code: it did not run, or too little of it did.");
  show("listing");
}

function rememberPlace() {
  state.save(byId("code").open ? {scroll: byId("code-scroll").scrollTop, current: currentIndex()} : {});
}

// "depth" counts the entries of the history since the listing was opened.
function openCode(href, takesFocus = true) {
  const depth = byId("code").open ? history.state?.depth ?? 0 : 0;
  rememberPlace();
  state.go({...NO_CODE, ...Object.fromEntries(new URLSearchParams(href.slice(1)))}, {depth: depth + 1});
  followCode(takesFocus);
}

// Closing takes back the listing's entries, so that Back does not open it again.
function leaveCode() {
  if (byId("code").open || state.get("code") === null || code.isClosing)
    return;
  if (history.state?.depth) {
    code.isClosing = true;
    history.go(-history.state.depth);
  } else {
    state.set(NO_CODE);
  }
}

function takeListingKey(event) {
  const {instructions} = code.shown;
  const step = {ArrowDown: 1, ArrowUp: -1, PageDown: ROWS_PER_PAGE, PageUp: -ROWS_PER_PAGE,
                End: Infinity, Home: -Infinity}[event.key];

  if (step) {
    const next = instructions[clamp(currentIndex() + step, 0, instructions.length - 1)];
    makeCurrent(next);
    next.row.scrollIntoView({block: "nearest"});
  } else if (event.key === "Enter" && event.target.matches("tr")) {
    event.target.querySelector("a")?.click();
  } else if (event.key === "Backspace") {
    history.state?.depth ? history.back() : byId("code").close();
  } else {
    return;
  }
  event.preventDefault();
}

function setUpCode() {
  let timer;

  addEventListener("click", event => {
    const href = event.target.closest("a[href^='#code=']")?.getAttribute("href");
    if (href && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
      event.preventDefault();
      openCode(href);
    }
  });
  byId("listing").onkeydown = takeListingKey;
  byId("listing").addEventListener("focusin", ({target}) => {
    const instruction = code.shown.instructions.find(({row}) => row.contains(target));
    if (instruction)
      makeCurrent(instruction, false);
  });
  byId("code-scroll").onscroll = () => {
    clearTimeout(timer);
    timer = setTimeout(rememberPlace, SAVE_DELAY_MS);
  };
  byId("code-choice").onchange = event => openCode(linkTo(code.listings[event.target.value]), false);
  byId("code-close").onclick = () => byId("code").close();
  byId("code").onclose = leaveCode;
  followCode();
}

