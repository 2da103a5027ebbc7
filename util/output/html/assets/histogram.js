// The hottest blocks with their cumulative share, and that share over all blocks.

const CHART_MARGIN = {left: 44, right: 42, top: 8, bottom: 20};
const GRID_STEPS = [0, 0.25, 0.5, 0.75, 1];
const MIN_BAR_SLOTS = 12;

// Gives the position in a chart of fractions from 0 to 1.
function chartScale(id, rightMargin = CHART_MARGIN.right) {
  const {clientWidth, clientHeight} = byId(id);
  const {left, top, bottom} = CHART_MARGIN;
  return {
    x: fraction => left + fraction * Math.max(0, clientWidth - left - rightMargin),
    y: fraction => top + (1 - fraction) * (clientHeight - top - bottom),
  };
}

const chartText = (x, y, anchor, text) => svg("text", {x, y, "text-anchor": anchor}, text);

function chartGrid({x, y}, topPercent) {
  return GRID_STEPS.flatMap(step => [
    svg("line", {class: "grid", x1: x(0), x2: x(1), y1: y(step), y2: y(step)}),
    chartText(x(0) - 6, y(step) + 4, "end", Number((step * topPercent).toPrecision(3)) + "%")]);
}

// The least top of an axis that is not below the value, and has round quarters.
function roundTop(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map(factor => factor * power).find(top => top >= value);
}

// A gap or an interrupt may start or end a run in the middle of a block.
function describeRuns({instructions, length, count}) {
  const total = counted(instructions, "instruction") + " ran in this block of " + formatCount(length);
  return instructions === length * count ? `${total}, which ran ${counted(count, "time")}` :
    `${total}. Its first ran ${counted(count, "time")}, but the trace also starts or ends inside it`;
}

function describeBlock(block, rank) {
  const name = block.symbol === null ? block.address :
                                       `${block.symbol}+0x${block.offset.toString(16)}`;
  const weight = data.sampled ? counted(block[counts.weight], unit) : describeRuns(block);
  return [name, block.dso ?? "", weight,
          ...isTimed() ? [weighed(counts.weight === "time" ? block.time_ns : block.cycles)] : [],
          `#${rank}: ${formatPercent(block.share)}, cumulative ${formatPercent(block.cumulative)}`];
}

function drawHistogram() {
  const blocks = counts.histogram.rows.map(row => rowFields(counts.histogram, row));
  const {x, y} = chartScale("histogram");
  const slots = Math.max(blocks.length, MIN_BAR_SLOTS);
  const slot = x(1 / slots) - x(0);
  const middle = index => x((index + 0.5) / slots);
  const top = roundTop(blocks[0].share);
  const bars = blocks.map((block, index) => svg("a",
    {href: linkToAddress(block), tabindex: index ? -1 : 0,
     ...tooltip(() => describeBlock(block, index + 1)),
     "aria-label": describeBlock(block, index + 1).join(", ")},
    svg("rect", {class: "reach", x: x(index / slots), width: slot, y: y(1), height: y(0) - y(1)}),
    svg("rect", {class: "bar", x: middle(index) - 0.4 * slot, width: 0.8 * slot, rx: 1.5,
                 y: y(block.share / top), height: y(0) - y(block.share / top)})));
  const ranks = blocks.map((_, index) => index + 1).filter(rank => rank === 1 || rank % 10 === 0);

  show("histogram", chartGrid({x, y}, top), bars,
       GRID_STEPS.map(step => chartText(x(1) + 6, y(step) + 4, "start", 100 * step + "%")),
       ranks.map(rank => chartText(middle(rank - 1), y(0) + 15, "middle", rank)),
       svg("polyline", {class: "curve", points: blocks.map(
         (block, index) => `${middle(index)},${y(block.cumulative / 100)}`).join(" ")}));
}

function drawCurve(noun) {
  const {x, y} = chartScale("curve", 16);
  const decades = Math.max(1, Math.log10(counts.histogram.total));
  const xOf = rank => x(Math.log10(rank) / decades);
  const points = counts.curve.map(([rank, percent]) => `${xOf(rank)},${y(percent / 100)}`).join(" ");
  const ticks = Array.from({length: Math.floor(decades) + 1}, (_, power) => 10 ** power);

  show("curve", chartGrid({x, y}, 100),
       ticks.map(rank => chartText(xOf(rank), y(0) + 15, "middle",
                                   rank.toLocaleString("en-US", {notation: "compact"}))),
       svg("polygon", {class: "area",
                       points: `${x(0)},${y(0)} ${points} ${xOf(counts.histogram.total)},${y(0)}`}),
       svg("polyline", {class: "curve", points}),
       // The coverage is of instructions.
       Object.entries(isTimed() ? {} : data.summary.coverage).map(([percent, rank]) => svg("circle", {
         class: "point", cx: xOf(rank), cy: y(Math.max(percent, curveAt(rank)) / 100), r: 4,
         ...tooltip(() => [`${percent}% of all ${unit}s are in the hottest ${formatCount(rank)} of the ${noun}`])})));
}

const curveAt = wanted => counts.curve.findLast(([rank]) => rank <= wanted)[1];

function drawCharts() {
  const noun = data.sampled ? "addresses" : "blocks";
  byId("charts").hidden = !counts.histogram.total;
  if (!counts.histogram.total)
    return;
  show("histogram-title", `Hottest ${noun}`);
  show("curve-title", `All ${noun}, cumulative`);
  drawHistogram();
  drawCurve(noun);
}

function setUpCharts() {
  moveByArrows("histogram", "a[href]");
}

