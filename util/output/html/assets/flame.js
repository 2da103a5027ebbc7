// The call tree, with callers above their callees. A frame is as wide as its count.

const FRAME_HEIGHT = 19;
const MIN_FRAME_WIDTH = 1.5;
const MIN_LABEL_WIDTH = 26;
const MIN_FOUND_WIDTH = 40;
// In a graph of more levels than this, those that only recurse are drawn thin.
const MAX_PLAIN_LEVELS = 32;
const THIN_FRAME_HEIGHT = 4;
const MAX_THIN_SELF_SHARE = 0.02;

// "chosen" is where the reader has zoomed to; a search may take the focus elsewhere for a while.
const flame = {nodes: [], chosen: null, focus: null, buttons: new Map(), found: 0};

// A parent comes before its children, and those come heaviest first.
function readFlame() {
  flame.nodes = [];
  for (const [parentIndex, functionIndex, total, self, calls, inSystemCalls, offCpu] of
       counts.flame?.nodes ?? []) {
    const parent = flame.nodes[parentIndex];
    const owner = parent ? readFunction(counts.flame.functions[functionIndex]) : {name: "all"};
    const node = {...owner, parent, total, self, calls, inSystemCalls, offCpu, children: [],
                  depth: parent ? parent.depth + 1 : 0, chain: hashOf(owner.id ?? "", parent?.chain)};
    parent?.children.push(node);
    flame.nodes.push(node);
  }
}

const ancestorsOf = node => node.parent ? [...ancestorsOf(node.parent), node.parent] : [];

function describeFrame(node) {
  return [node.name + (node.inlined ? " (inlined)" : ""), node.dso ?? "",
          `${weighed(node.total)} with callees (${formatShare(node.total, counts.total)})`,
          ...node.inSystemCalls ? [`${weighed(node.inSystemCalls)} of that in system calls`] : [],
          ...node.offCpu ? [`${weighed(node.offCpu)} of that off the CPU`] : [],
          `${formatWeight(node.self)} in itself` + (node.calls ? ", " + counted(node.calls, "call") : "")];
}

function frameButton({node, left, width, kind}, top, height) {
  const hasLabel = width * flame.width >= MIN_LABEL_WIDTH && height === FRAME_HEIGHT;
  const button = html("button", {
    class: kind, "aria-label": `${node.name}: ${weighed(node.total)}`,
    tabindex: node === flame.focus ? 0 : -1,
    style: `left: ${100 * left}%; width: ${100 * width}%; top: ${top}px; height: ${height - 1}px; ` +
           `--hue: ${hueOf(node.name)}`,
    ...tooltip(() => describeFrame(node)),
    onclick: () => zoomFlame(node),
    onkeydown: event => takeFrameKey(event, node),
  }, hasLabel ? folded(node.name) : null);

  button.classList.toggle("inlined", !!node.inlined);
  flame.buttons.set(node, button);
  return button;
}

function takeFrameKey(event, node) {
  const level = [...flame.buttons.keys()].filter(other => other.depth === node.depth);
  const next = {
    ArrowUp: node.parent, ArrowDown: node.children.find(child => flame.buttons.has(child)),
    ArrowLeft: level[level.indexOf(node) - 1], ArrowRight: level[level.indexOf(node) + 1],
  };
  if (event.key in next) {
    event.preventDefault();
    flame.buttons.get(next[event.key])?.focus();
  }
}

function flameMatcher() {
  const search = searchText("flame-search");
  return node => search && node.parent && plain(node.name).toLowerCase().includes(search);
}

// The frames that match, without those below another.
const outermostMatches = (node, matches) =>
  matches(node) ? [node] : node.children.flatMap(child => outermostMatches(child, matches));

function matchesNote() {
  const found = outermostMatches(flame.nodes[0], flameMatcher());
  return !searchText("flame-search") ? null : !found.length ? "No frame matches." :
    `${counted(found.length, "frame")}, ${formatShare(sumOf(found, node => node.total), counts.total)}` +
    (found.length > 1 ? "; Enter shows the next" : "");
}

function flameNote() {
  const omitted = counts.flame.total - flame.nodes.length;
  return [
    `Widths are ${data.exact && !isTimed() ? "exact counts of " : ""}${weightName()}; callees lie below their callers.`,
    counts.inline && "Inlined functions are in italics.",
    "Click a frame to zoom, or use the arrow keys and Enter.",
    omitted && `Left out: the lightest ${counted(omitted, "frame")}, none over ` +
               `${weighed(flame.nodes.at(-1).total)}; their callers' widths include them.`,
    counts.flame.shortened && "The deepest calls are shown under a caller further up.",
  ].filter(Boolean).join(" ");
}

// The frames that are wide enough to draw, level by level.
function flameLevels() {
  const {focus} = flame;
  const matches = flameMatcher();
  const levels = ancestorsOf(focus).map(node => [{node, left: 0, width: 1, kind: "above"}]);

  function add(node, start) {
    const width = node.total / focus.total;
    if (width * flame.width < MIN_FRAME_WIDTH)
      return;
    (levels[node.depth] ??= []).push({node, left: start / focus.total, width,
                                      kind: matches(node) ? "match" : node.parent ? null : "above"});
    for (const child of node.children) {
      add(child, start);
      start += child.total;
    }
  }

  add(focus, 0);
  return levels;
}

function onlyRecurses({node, width}) {
  let caller = node.parent;
  while (caller && caller.id !== node.id)
    caller = caller.parent;
  return width * flame.width < MIN_LABEL_WIDTH ||
         (caller && node !== flame.focus && node.self < MAX_THIN_SELF_SHARE * flame.focus.total);
}

// It is as high as it needs to be, since the deepest frames are often the hottest.
function drawFlame() {
  if (!flame.focus)
    return;
  flame.width = byId("flame").clientWidth;
  flame.buttons.clear();

  const levels = flameLevels();
  let top = 0;

  keepingFocus("flame", () => show("flame", levels.flatMap(level => {
    const isThin = levels.length > MAX_PLAIN_LEVELS && level.every(onlyRecurses);
    const height = isThin ? THIN_FRAME_HEIGHT : FRAME_HEIGHT;
    top += height;
    return level.map(frame => frameButton(frame, top - height, height));
  })));
  byId("flame").style.height = top + "px";
  byId("flame-reset").hidden = !flame.focus.parent;
  byId("flame-code").hidden = !linkToFunction(flame.focus);
  show("flame-code", "Code of " + folded(flame.focus.name));
  show("flame-found", matchesNote());
  show("flame-note", flameNote());
}

function focusFlame(node) {
  state.set({zoom: node.parent ? node.id : null, chain: node.parent ? node.chain : null});
  flame.focus = node;
  drawFlame();
}

function zoomFlame(node) {
  focusFlame(flame.chosen = node);
  flame.buttons.get(node).scrollIntoView({block: "nearest"});
}

// Zooms no further than it takes to read the match, and scrolls to it.
function showMatch() {
  const found = outermostMatches(flame.nodes[0], flameMatcher()).sort((a, b) => b.total - a.total);
  const node = found[flame.found % found.length];

  if (!node) {
    focusFlame(flame.chosen);
    return;
  }
  const roomy = [...ancestorsOf(node), node]
    .filter(above => node.total / above.total * flame.width >= MIN_FOUND_WIDTH);
  focusFlame(roomy.includes(flame.chosen) ? flame.chosen : roomy[0] ?? node);
  flame.buttons.get(node)?.scrollIntoView({block: "nearest"});
}

// In another report the chain of callers may differ, and the function's heaviest frame will do.
function showFlame() {
  const named = flame.nodes.filter(node => node.id === state.get("zoom"));

  flame.chosen = flame.focus = counts.total &&
    (named.find(node => String(node.chain) === state.get("chain")) ?? named[0] ?? flame.nodes[0]);
  byId("flame-search").value = state.get("frame") ?? "";
  byId("flame-tools").hidden = !flame.focus;
  byId("flame").hidden = !flame.focus;
  if (!flame.focus)
    show("flame-note", `There is none: ${counts.no_flame ?? "nothing was counted"}.`);
  drawFlame();
}

function setUpFlame() {
  onSearch("flame-search", turn => {
    state.set({frame: byId("flame-search").value});
    flame.found = turn;
    showMatch();
  });
  byId("flame-reset").onclick = () => {
    zoomFlame(flame.nodes[0]);
    flame.buttons.get(flame.focus).focus();
  };
  byId("flame-code").onclick = () => openCode(linkToFunction(flame.focus));
  state.follow(["zoom", "chain", "frame"], showFlame);
}

