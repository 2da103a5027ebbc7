// Each thread's calls over time, with callers above their callees. There are too many for elements,
// so they are drawn on a canvas, of which only the part that is scrolled into view exists.

const CALL_HEIGHT = 18;
const THREAD_HEIGHT = 24;
const AXIS_HEIGHT = 34;
const MAX_TIMELINE_HEIGHT = 560;
const MIN_TICK_WIDTH = 110;
const MIN_SPAN = 4;
const MIN_DRAG = 4;
const ZOOM_STEP = 2;
const ZOOM_PER_WHEEL_PIXEL = 0.004;
const ZOOM_MARGIN = 0.05;

const timeline = {tracks: [], triggers: [], end: 0, from: 0, to: 0, chosen: null, boxes: []};

// Without timestamps, the axis counts instructions.
const formatSpan = span => data.timeline.origin ? formatDuration(span) : counted(span, "instruction");

function readTrack(functions, {name, tid, calls: numbers, gaps}) {
  const track = {name: tid === null ? "unknown thread" : `${name} ${tid}`, tid, calls: [],
                 gaps: gaps.map(([time, kind]) => ({time, kind}))};

  for (let i = 0, start = 0; i < numbers.length; i += 6) {
    const [step, length, level, owner, instructions, cut] = numbers.slice(i, i + 6);
    start += step;
    track.calls.push({track, owner: functions[owner], start, end: start + length, level, instructions,
                      lacksStart: cut & 1, lacksEnd: cut & 2});
    timeline.end = Math.max(timeline.end, start + length);
  }
  timeline.end = Math.max(timeline.end, track.gaps.at(-1)?.time ?? 0);
  return track;
}

function describeCall(call) {
  const lacking = [call.lacksStart && "began before", call.lacksEnd && "went on after"].filter(Boolean);
  return [call.owner.name, call.owner.dso ?? "",
          (data.timeline.origin ? `${formatDuration(call.end - call.start)}, ` : "") +
          `${counted(call.instructions, "instruction")} with callees, in ${call.track.name}`,
          lacking.length ? `It ${lacking.join(" and ")} the trace shows it.` : ""].filter(Boolean);
}

const describeGap = ({kind}) => [`Gap: ${kind}`, GAP_CAUSES[kind]];
const describeTrigger = ({number, reason, tid}) =>
  [`Snapshot ${number}` + (reason ? ": " + reason : ""), tid ? `set off by thread ${tid}` : ""];

const xOfTime = time => (time - timeline.from) / (timeline.to - timeline.from) * timeline.width;
const timeAtX = x => timeline.from + x / timeline.width * (timeline.to - timeline.from);

// The threads and levels that have anything between the two ends, one below the other.
function layOutTimeline() {
  const {from, to} = timeline;
  const bands = [];
  let top = AXIS_HEIGHT;

  for (const track of timeline.tracks) {
    const calls = track.calls.filter(call => call.end >= from && call.start <= to);
    const gaps = track.gaps.filter(gap => gap.time >= from && gap.time <= to);
    const levels = 1 + (largestOf(calls, call => call.level)?.level ?? 0);
    if (!calls.length && !gaps.length)
      continue;
    bands.push({track, calls, gaps, top, height: THREAD_HEIGHT + levels * CALL_HEIGHT});
    top += bands.at(-1).height;
  }
  timeline.bands = bands;
  return Math.max(top, AXIS_HEIGHT + THREAD_HEIGHT);
}

// The canvas has no markup to hit, so each thing that is drawn leaves a box.
function paintBox(pen, color, box) {
  pen.fillStyle = color;
  pen.fillRect(box.left, box.top, box.width, box.height);
  timeline.boxes.push(box);
}

function paintText(pen, color, text, left, middle, room = Infinity) {
  const letters = Math.floor(room / timeline.letterWidth);
  pen.fillStyle = color;
  pen.fillText(text.length > letters ? text.slice(0, letters - 1) + "\u2026" : text, left, middle);
}

function paintCalls(pen, colors, {calls}, bandTop) {
  const search = searchText("timeline-search");
  const painted = [];

  for (const call of calls) {
    const top = bandTop + THREAD_HEIGHT + call.level * CALL_HEIGHT;
    const left = Math.max(xOfTime(call.start), 0), right = Math.min(xOfTime(call.end), timeline.width);
    const matches = search && call.owner.lowered.includes(search);
    if (top > timeline.height || top + CALL_HEIGHT < AXIS_HEIGHT ||
        (right < painted[call.level] && !matches && call !== timeline.chosen))
      continue;
    const box = {call, left, top, width: Math.max(right - left - 0.5, 1), height: CALL_HEIGHT - 1};
    painted[call.level] = left + box.width;
    paintBox(pen, matches ? colors("link") : `hsl(${call.owner.hue} ${colors("frame")})`, box);
    if (box.width >= MIN_LABEL_WIDTH)
      paintText(pen, colors(matches ? "card" : "on-frame"), call.owner.label, left + 4,
                top + CALL_HEIGHT / 2, box.width - 6);
  }
}

function paintBand(pen, colors, band, top) {
  let painted = -Infinity;

  paintText(pen, colors("text"), plain(band.track.name), 0, top + THREAD_HEIGHT / 2 + 1);
  paintCalls(pen, colors, band, top);
  for (const gap of band.gaps) {
    const left = xOfTime(gap.time) - 1;
    if (left < painted)
      continue;
    painted = left + 1;
    paintBox(pen, colors("gap"), {gap, left, top: top + THREAD_HEIGHT - 6, width: 2, height: 10});
  }
}

// Labels count from the first tick, whose own time is given in full.
function paintAxis(pen, colors) {
  const wanted = (timeline.to - timeline.from) * MIN_TICK_WIDTH / timeline.width;
  const power = Math.max(1, 10 ** Math.floor(Math.log10(wanted)));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(step => step >= wanted);
  const first = Math.ceil(timeline.from / step) * step;
  const full = data.timeline.origin ? (first / 1e6).toFixed(6).replace(/\.?0+$/, "") + " ms" : formatCount(first);

  pen.clearRect(0, 0, timeline.width, AXIS_HEIGHT);
  for (let time = first; time <= timeline.to; time += step) {
    const since = data.timeline.origin ? formatDuration(time - first) : formatCount(time - first);
    const label = time === first ? full : "+" + since;
    pen.fillStyle = colors("muted");
    pen.fillRect(xOfTime(time), 2, 1, 14);
    if (xOfTime(time) + 4 + label.length * timeline.letterWidth <= timeline.width)
      paintText(pen, colors("muted"), label, xOfTime(time) + 4, 9);
  }
}

function paintTriggers(pen, colors) {
  let labelled = 0;

  for (const trigger of timeline.triggers.filter(({time}) => time >= timeline.from && time <= timeline.to)) {
    const left = Math.min(xOfTime(trigger.time), timeline.width - 2);
    const label = plain(describeTrigger(trigger)[0]);
    const start = left - 5 - label.length * timeline.letterWidth;
    paintBox(pen, colors("good"), {trigger, left, top: 18, width: 2, height: timeline.height});
    if (start >= labelled)
      paintText(pen, colors("good"), label, start, 26);
    labelled = left;
  }
}

function drawTimeline() {
  if (!timeline.tracks.length)
    return;
  const canvas = byId("timeline"), scroller = byId("timeline-scroll");
  const style = getComputedStyle(canvas), known = {};
  const colors = name => known[name] ??= style.getPropertyValue("--" + name);
  const height = layOutTimeline();

  // The box only grows, so that the page does not jump under the pointer.
  timeline.height = clamp(height, timeline.height ?? 0, MAX_TIMELINE_HEIGHT);
  scroller.style.height = canvas.style.height = timeline.height + "px";
  canvas.parentNode.style.height = Math.max(height, timeline.height) + "px";
  timeline.width = canvas.clientWidth;
  canvas.width = timeline.width * devicePixelRatio;
  canvas.height = timeline.height * devicePixelRatio;

  const pen = canvas.getContext("2d");

  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11.5px ${colors("mono")}`;
  pen.textBaseline = "middle";
  timeline.letterWidth = pen.measureText("m").width;
  timeline.boxes = [];
  for (const band of timeline.bands) {
    const top = band.top - scroller.scrollTop;
    if (top < timeline.height && top + band.height > 0)
      paintBand(pen, colors, band, top);
  }
  const chosen = timeline.boxes.find(box => box.call && box.call === timeline.chosen);
  pen.strokeStyle = colors("text");
  pen.lineWidth = 2;
  if (chosen)
    pen.strokeRect(chosen.left, chosen.top, chosen.width, chosen.height);
  paintAxis(pen, colors);
  paintTriggers(pen, colors);
  show("timeline-note", timelineNote());
}

// In the seconds of --time.
function absoluteTime(time) {
  const digits = String(BigInt(data.timeline.origin) + BigInt(time)).padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

function timelineNote() {
  const {origin, total, least, gaps} = data.timeline;
  const omitted = total - sumOf(timeline.tracks, track => track.calls.length);
  const omittedGaps = gaps - sumOf(timeline.tracks, track => track.gaps.length);
  const from = Math.max(0, Math.floor(timeline.from)), to = Math.ceil(timeline.to);
  return [
    `${formatSpan(Math.min(to, timeline.end) - from)} shown.`,
    "Click a call to zoom to it, drag to pan, Ctrl+wheel or + and - to zoom; the arrow keys go from call to call.",
    origin ? "Between two timestamps, calls are placed by their instructions." :
             "The trace has no time, so the axis counts each thread's instructions.",
    omitted && `Left out: ${formatCount(omitted)} of ${counted(total, "call")}, all shorter than ` +
               `${formatSpan(least)}; the last ones of a snapshot are kept.`,
    omitted && origin && `For more of this part, report with --time ${absoluteTime(from)},${absoluteTime(to)}.`,
    omittedGaps && `The last ${counted(omittedGaps, "gap")} are not marked.`,
  ].filter(Boolean).join(" ");
}

// The last mark needs a little room after it.
const timelineLimit = () => Math.max(timeline.end * 1.005, MIN_SPAN);

function setSpan(from, to) {
  const span = clamp(to - from, MIN_SPAN, timelineLimit());
  timeline.from = clamp((from + to - span) / 2, 0, timelineLimit() - span);
  timeline.to = timeline.from + span;
  drawTimeline();
}

function zoomTimeline(from, to) {
  setSpan(from, to);
  const isWhole = timeline.to - timeline.from >= timelineLimit();
  state.setSoon({from: isWhole ? null : Math.round(timeline.from), to: isWhole ? null : Math.round(timeline.to)});
}

function scaleTimeline(factor, centre = (timeline.from + timeline.to) / 2) {
  zoomTimeline(centre - (centre - timeline.from) * factor, centre + (timeline.to - centre) * factor);
}

function zoomAround(from, to) {
  const margin = (to - from) * ZOOM_MARGIN;
  zoomTimeline(from - margin, to + margin);
}

function chooseCall(call, zooms) {
  const scroller = byId("timeline-scroll");
  const half = (timeline.to - timeline.from) / 2;
  const [name, ...facts] = describeCall(call);

  timeline.chosen = call;
  if (zooms)
    zoomAround(call.start, call.end);
  else if (call.end <= timeline.from || call.start >= timeline.to)
    zoomTimeline(call.start - half, call.start + half);

  const top = timeline.bands.find(band => band.track === call.track).top + THREAD_HEIGHT +
              call.level * CALL_HEIGHT;

  scroller.scrollTop = clamp(scroller.scrollTop, top + 2 * CALL_HEIGHT - timeline.height, top - AXIS_HEIGHT);
  show("timeline-call", html("b", {}, linkedText(folded(name), linkToFunction(call.owner))), " ",
       facts.slice(call.owner.dso ? 1 : 0).join(". "));
  drawTimeline();
}

// A snapshot has what began after the one before it.
function zoomToSnapshot(index) {
  const to = timeline.triggers[index].time, after = timeline.triggers[index - 1]?.time ?? -1;
  const firsts = timeline.tracks.map(track => track.calls.find(call => call.start > after)?.start ?? to);
  zoomAround(firsts.reduce((a, b) => Math.min(a, b), to), to);
}

function showLongestMatch(turn) {
  const search = searchText("timeline-search");
  const found = !search ? [] : timeline.tracks
    .flatMap(track => track.calls.filter(call => call.owner.lowered.includes(search)))
    .sort((a, b) => (b.end - b.start) - (a.end - a.start));

  show("timeline-found", !search ? null : !found.length ? "No call matches." :
       `${formatCount(turn % found.length + 1)} of ${counted(found.length, "call")}, longest first`);
  found.length ? chooseCall(found[turn % found.length], true) : drawTimeline();
}

// Calls are in the order of their starts, so a caller comes just before its first callee.
function neighbourOf(call, key) {
  const {calls} = call.track;
  const before = calls.slice(0, calls.indexOf(call)), after = calls.slice(before.length + 1);
  const nextTrack = step => timeline.bands[
    timeline.bands.findIndex(band => band.track === call.track) + step]?.calls[0];

  if (key === "ArrowLeft")
    return before.findLast(other => other.level === call.level);
  if (key === "ArrowRight")
    return after.find(other => other.level === call.level);
  if (key === "ArrowUp")
    return before.findLast(other => other.level < call.level && other.end >= call.end);
  if (key === "ArrowDown")
    return after[0]?.level > call.level && after[0].start <= call.end ? after[0] : null;
  return nextTrack(key === "PageDown" ? 1 : -1);
}

function takeTimelineKey(event) {
  const {key} = event;

  if (event.ctrlKey || event.metaKey || event.altKey)
    return;
  if (/^(Arrow|Page)/.test(key)) {
    const call = timeline.chosen ? neighbourOf(timeline.chosen, key) : timeline.bands[0]?.calls[0];
    if (call)
      chooseCall(call, false);
  } else if (key === "Enter" && timeline.chosen) {
    chooseCall(timeline.chosen, true);
  } else if (["+", "=", "-"].includes(key)) {
    scaleTimeline(key === "-" ? ZOOM_STEP : 1 / ZOOM_STEP);
  } else {
    return;
  }
  event.preventDefault();
}

function boxAt({offsetX: x, offsetY: y}) {
  return timeline.boxes.findLast(box => (y >= AXIS_HEIGHT || box.trigger) &&
    x >= box.left - 1 && x <= box.left + box.width + 1 && y >= box.top && y <= box.top + box.height);
}

function describeBox(box) {
  return !box ? [] : box.call ? describeCall(box.call) :
         box.gap ? describeGap(box.gap) : describeTrigger(box.trigger);
}

function setUpTimelinePointer(canvas) {
  let drag = null;

  fill(canvas, tooltip(event => drag?.hasMoved ? [] : describeBox(boxAt(event))), []);
  canvas.onpointerdown = event => {
    drag = {x: event.offsetX, from: timeline.from, to: timeline.to, hasMoved: false};
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) >= MIN_DRAG))
      return;
    const shift = (drag.x - event.offsetX) / timeline.width * (drag.to - drag.from);
    zoomTimeline(drag.from + shift, drag.to + shift);
  };
  canvas.onpointercancel = () => drag = null;
  canvas.onpointerup = event => {
    if (drag && !drag.hasMoved && boxAt(event)?.call)
      chooseCall(boxAt(event).call, true);
    drag = null;
  };
  canvas.addEventListener("wheel", event => {
    if (!event.ctrlKey && !event.metaKey)
      return;
    event.preventDefault();
    scaleTimeline(Math.exp(event.deltaY * ZOOM_PER_WHEEL_PIXEL), timeAtX(event.offsetX));
  }, {passive: false});
}

function readTimeline() {
  const functions = data.timeline.functions.map(readFunction).map(owner => (
    {...owner, hue: hueOf(owner.name), label: plain(folded(owner.name)),
     lowered: plain(owner.name).toLowerCase()}));
  const hasTrigger = track => Number(data.timeline.triggers.some(({tid}) => tid === track.tid));

  timeline.triggers = data.timeline.triggers;
  timeline.end = timeline.triggers.at(-1)?.time ?? 0;
  timeline.tracks = data.timeline.tracks.map(track => readTrack(functions, track))
    .sort((a, b) => hasTrigger(b) - hasTrigger(a));
}

function setUpTimeline() {
  byId("timeline-section").hidden = data.sampled;
  if (data.timeline)
    readTimeline();
  if (!timeline.tracks.length) {
    byId("timeline-tools").hidden = byId("timeline-scroll").hidden = true;
    show("timeline-note", `There is none: ${data.no_timeline ?? "nothing ran"}.`);
    return;
  }
  show("timeline-part", html("option", {value: "", hidden: ""}, "Go to snapshot"),
       timeline.triggers.map((trigger, value) => html("option", {value}, describeTrigger(trigger)[0])));
  byId("timeline-part").hidden = timeline.triggers.length < 2;
  byId("timeline-part").onchange = event => zoomToSnapshot(Number(event.target.value));
  byId("timeline-gap-key").hidden = !data.timeline.gaps;
  byId("timeline-trigger-key").hidden = !timeline.triggers.length;
  byId("timeline-in").onclick = () => scaleTimeline(1 / ZOOM_STEP);
  byId("timeline-out").onclick = () => scaleTimeline(ZOOM_STEP);
  byId("timeline-reset").onclick = () => {
    byId("timeline-part").value = "";
    zoomTimeline(0, timelineLimit());
  };
  byId("timeline-scroll").onscroll = drawTimeline;
  byId("timeline").onkeydown = takeTimelineKey;
  setUpTimelinePointer(byId("timeline"));
  onSearch("timeline-search", turn => {
    state.set({call: byId("timeline-search").value});
    showLongestMatch(turn);
  });
  state.follow(["from", "to", "call"], () => {
    byId("timeline-search").value = state.get("call") ?? "";
    setSpan(Number(state.get("from")) || 0, Number(state.get("to")) || timelineLimit());
  });
}

