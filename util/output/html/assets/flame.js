// The call tree, with callers above their callees. A frame is as wide as its count.

const FRAME_HEIGHT = 21;
const MIN_FRAME_WIDTH = 1.5;
const MIN_LABEL_WIDTH = 26;
const CALLERS_IN_VIEW = 3;

const flame = {nodes: [], focus: null};

// A parent comes before its children, and those come heaviest first.
function readFlame() {
  for (const [parentIndex, functionIndex, total, self, calls] of data.flame.nodes) {
    const [symbol, dso, address] = data.flame.functions[functionIndex];
    const parent = flame.nodes[parentIndex];
    const name = parent ? symbol ?? `[${dso ? lastPart(dso) : "unknown"}]` : "all";
    const node = {parent, name, symbol, dso, address, total, self, calls, children: [],
                  depth: parent ? parent.depth + 1 : 0};
    parent?.children.push(node);
    flame.nodes.push(node);
  }
}

// Warm, and the same for one function everywhere.
const frameHue = name =>
  8 + Array.from(name).reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 0) % 40;

function describeFrame(node) {
  return [node.name, node.dso ?? "",
          `${counted(node.total, unit)} with callees (${formatShare(node.total, totalWeight)})`,
          `${formatCount(node.self)} in itself` + (node.calls ? ", " + counted(node.calls, "call") : "")];
}

function frameButton(node, left, width, kind) {
  return html("button", {
    class: kind, "aria-label": `${node.name}: ${counted(node.total, unit)}`,
    style: `left: ${100 * left}%; width: ${100 * width}%; top: ${node.depth * FRAME_HEIGHT}px; ` +
           `--hue: ${frameHue(node.name)}`,
    ...tooltip(() => describeFrame(node)),
    onclick: () => zoomFlame(node),
  }, width * flame.width >= MIN_LABEL_WIDTH ? folded(node.name) : null);
}

// The weight under the frames that match, where one below another counts once.
const matchedWeight = (node, matches) => matches(node) ? node.total :
  node.children.reduce((sum, child) => sum + matchedWeight(child, matches), 0);

function flameNote(search, matches) {
  const omitted = data.flame.total - flame.nodes.length;
  return [
    search && `Matches hold ${formatShare(matchedWeight(flame.nodes[0], matches), totalWeight)}.`,
    `Widths are ${data.exact ? "exact counts of " : ""}${unit}s; callees lie below their callers.`,
    "Click a frame to zoom.",
    omitted && `Left out: the lightest ${counted(omitted, "frame")}, none over ` +
               `${counted(flame.nodes.at(-1).total, unit)}; their callers' widths include them.`,
    data.flame.shortened && "The deepest calls are shown under a caller further up.",
  ].filter(Boolean).join(" ");
}

function drawFlame() {
  const {focus} = flame;
  if (!focus)
    return;
  const search = byId("flame-search").value.toLowerCase();
  const matches = node => search && node.parent && plain(node.name).toLowerCase().includes(search);
  const frames = [];
  let depth = 0;

  function add(node, start) {
    const width = node.total / focus.total;
    if (width * flame.width < MIN_FRAME_WIDTH)
      return;
    frames.push(frameButton(node, start / focus.total, width,
                            matches(node) ? "match" : node.parent ? null : "above"));
    depth = Math.max(depth, node.depth);
    for (const child of node.children) {
      add(child, start);
      start += child.total;
    }
  }

  flame.width = byId("flame").clientWidth;
  for (let above = focus.parent; above; above = above.parent)
    frames.unshift(frameButton(above, 0, 1, "above"));
  add(focus, 0);
  byId("flame").style.height = (depth + 1) * FRAME_HEIGHT + "px";
  show("flame", frames);
  show("flame-note", flameNote(search, matches));
}

function zoomFlame(node) {
  flame.focus = node;
  byId("flame-reset").hidden = !node.parent;
  byId("flame-code").hidden = !findCode(node);
  show("flame-code", "Code of " + folded(node.name));
  drawFlame();
  byId("flame").scrollTop = (node.depth - CALLERS_IN_VIEW) * FRAME_HEIGHT;
}

function showFlame() {
  if (!data.flame || !totalWeight) {
    byId("flame-tools").hidden = true;
    show("flame-note", `There is none: ${data.no_flame ?? "nothing was counted"}.`);
    return;
  }
  readFlame();
  byId("flame-search").oninput = drawFlame;
  byId("flame-reset").onclick = () => zoomFlame(flame.nodes[0]);
  byId("flame-code").onclick = () => openCode(findCode(flame.focus));
  zoomFlame(flame.nodes[0]);
}

