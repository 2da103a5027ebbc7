// What was recorded, and how complete it is.

const GAP_CAUSES = {
  overflow: "the trace unit overflowed; address filters or fewer timing packets lower its rate",
  lost: "trace was lost before it was saved; record with a larger ring, as -m,64M",
  no_code: "the trace led to code that was not found, and cannot be followed without it",
  bad_packet: "the trace is damaged, or contradicts the code; check that the programs and the kernel " +
              "are the builds that ran, and record a kernel that patches itself with --kcore",
};
const GAP_MEANING = "A gap is a stretch of trace that could not be decoded. What ran in it is in no " +
                    "count, so counts may be too low, and call stacks start again after it";
const MAX_LISTED = 20;

function tile(label, value, detail, mood = "") {
  return html("div", {class: "card"}, html("dt", {}, label),
              html("dd", {class: "value " + mood}, value), html("dd", {class: "note"}, detail));
}

function verdictTile() {
  const gaps = Object.values(data.summary.gaps).reduce((sum, count) => sum + count);
  if (data.exact)
    return tile("Completeness", "Exact", "no gaps in the trace", "good");
  if (data.mode === "sample" && !gaps)
    return tile("Completeness", "Estimate", "from samples of the run", "warn");
  return tile("Completeness", "Not exact", gaps ? counted(gaps, "gap") : "a part is missing", "warn");
}

function summaryTiles() {
  const {summary} = data;
  const label = {native: "native", qemu: "emulated"}[data.unit] ?? "mixed units";
  const source = data.source + (data.emulated && !data.sampled ? ` (${label})` : "");
  if (data.sampled) {
    const offCpu =
      summary.off_cpu_ns === null ? "" : `; ${formatDuration(summary.off_cpu_ns)} off the CPU`;
    return [tile("Samples", formatCount(summary.samples),
                 `${formatCount(summary.asleep)} asleep, and not ranked${offCpu}`),
            verdictTile(),
            tile("Addresses", formatCount(data.variants[0].histogram.total), "where a sample fell"),
            tile("Recorded", source, "sampled")];
  }
  const cover = Object.entries(summary.coverage)
    .map(([percent, blocks], index) =>
      `${percent}% ${index ? "in" : "of the instructions are in the hottest"} ${formatCount(blocks)}`).join(", ");
  return [tile("Instructions", formatCount(summary.instructions),
               `in ${formatSize(summary.trace_bytes)} of trace`),
          verdictTile(),
          tile("Blocks", formatCount(summary.blocks), cover),
          tile("Recorded", source, `${data.mode} mode` +
               (summary.snapshots ? ", " + counted(summary.snapshots, "snapshot") : ""))];
}

function firstOf(lines, noun) {
  const rest = lines.length - MAX_LISTED;
  return rest > 0 ? [...lines.slice(0, MAX_LISTED), `and ${counted(rest, "more " + noun)}`] : lines;
}

function summaryWarnings() {
  const {summary} = data;
  const missing = data.missing.map(image =>
    [`No code for ${image.dso ?? "addresses where nothing is mapped"} (${counted(image.gaps, "gap")})`,
     image.ranges.map(range => `${range.first}-${range.last}`).join(", "),
     image.reason, image.hint].filter(Boolean).join("; "));
  const explained = data.losses.reduce((sum, loss) => sum + loss.gaps, 0);
  return [
    data.exit_status && `The command ended with status ${data.exit_status}`,
    summary.incomplete && "The recording is unfinished or cut short",
    ...Object.entries(summary.gaps).map(([kind, count]) =>
      count > (kind === "lost" ? explained : 0) &&
        `${counted(count, kind + " gap")}: ${GAP_CAUSES[kind]}`),
    ...firstOf(data.losses.map(loss => `${counted(loss.gaps, "lost gap")}: ${loss.reason}`), "loss"),
    ...firstOf(data.uncounted_loops.map(loop =>
      `The turns of a loop in ${loop.symbol ?? loop.dso} left no trace, and are not counted`), "loop"),
    ...firstOf(missing, "image"),
    summary.lost_records && counted(summary.lost_records, "side-band record") + " lost",
    summary.lost_samples && counted(summary.lost_samples, "sample") + " lost",
    summary.missing_shards && counted(summary.missing_shards, "shard") + " not counted",
    summary.skipped_bytes && data.mode === "full" &&
      `${formatSize(summary.skipped_bytes)} of trace before the first sync point is not decoded`,
  ].filter(Boolean);
}

function summaryFacts() {
  const snapshots = data.snapshots.map(snapshot =>
    `Snapshot ${snapshot.number}: ${formatSize(snapshot.bytes)}` +
    (snapshot.reason ? ", on " + snapshot.reason : ""));
  const counters = [...new Set(data.counters.map(counter => counter.event))].map(event => {
    const parts = data.counters.filter(counter => counter.event === event);
    return `${event}: ${formatCount(parts.reduce((sum, part) => sum + part.value, 0))}` +
           (parts.some(part => part.scaled) ? " (scaled for multiplexing)" : "");
  });
  return [
    Object.values(data.summary.gaps).some(Boolean) && GAP_MEANING,
    data.selection && `Only a part is counted: ${data.selection}`,
    data.filter && `The tables have only some rows: ${data.filter}`,
    ...counters, ...firstOf(snapshots, "snapshot"),
  ].filter(Boolean);
}

function showSummary() {
  show("command", data.command ?? "report");
  document.title = plain("itrace: " + (data.command ?? "report"));
  show("tiles", summaryTiles());
  show("notes", summaryWarnings().map(line => html("li", {class: "warn"}, line)),
       summaryFacts().map(line => html("li", {}, line)));
}

