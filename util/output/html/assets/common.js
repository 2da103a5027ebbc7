// What all parts of the page share. Names reach the page only through plain(), and only as text.

const LONGEST_KEPT_ARGUMENTS = 12;

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Spells out the characters that would hide, break a line or reorder it.
function plain(text) {
  return String(text).replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, character =>
    Array.from(new TextEncoder().encode(character),
               byte => "\\x" + byte.toString(16).padStart(2, "0")).join(""));
}

// An attribute that starts with "on" is a listener. Children are nodes or text; null is skipped.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on"))
      node.addEventListener(name.slice(2), value);
    else if (value !== null)
      node.setAttribute(name, plain(value));
  }
  for (const child of children.flat())
    node.append(child instanceof Node ? child : plain(child ?? ""));
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("curve").namespaceURI, tag), attributes, children);

function show(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

const formatCount = count => count.toLocaleString("en-US");
const formatPercent = percent => percent.toFixed(2) + "%";
const formatShare = (part, whole) => formatPercent(whole ? 100 * part / whole : 0);
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const lastPart = path => path.slice(path.lastIndexOf("/") + 1);
const capitalised = word => word[0].toUpperCase() + word.slice(1);
const searchText = id => byId(id).value.trim().toLowerCase();
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const sumOf = (items, measure) => items.reduce((sum, item) => sum + measure(item), 0);
// The first of those that measure most, or undefined.
const largestOf = (items, measure) =>
  items.reduce((best, item) => measure(item) > measure(best) ? item : best, items[0]);
// Both start with 0x, and neither has leading zeros.
const compareHex = (a, b) => a.length - b.length || (a > b) - (a < b);
const hashOf = (text, seed = 0) =>
  Array.from(text).reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 999999937, seed + 1);
// Warm, and the same for one function everywhere.
const hueOf = name => 8 + hashOf(name) % 40;

const readFunction = ([name, dso, id, start]) =>
  start === true ? {name, dso, id, symbol: name, inlined: true} : {name, dso, id, address: start};

// A name without its long lists of template arguments.
function folded(name) {
  let result = "", start = 0, depth = 0;
  for (const {0: bracket, index} of name.matchAll(/operator<+|->|[<>]/g)) {
    if (bracket === "<" && (depth || /[\w:\]]/.test(name[index - 1] ?? "")) && !depth++) {
      result += name.slice(start, index + 1);
      start = index + 1;
    } else if (bracket === ">" && depth && !--depth && index - start > LONGEST_KEPT_ARGUMENTS) {
      result += "\u2026";
      start = index;
    }
  }
  return result + name.slice(start);
}

function formatScaled(value, step, units) {
  let index = 0;
  for (; value >= step && index < units.length - 1; index++)
    value /= step;
  return `${Number(value.toPrecision(3))} ${units[index]}`;
}

const formatSize = bytes => formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatDuration = ns => formatScaled(ns, 1000, ["ns", "\u00b5s", "ms", "s"]);

const meter = fraction =>
  html("span", {class: "meter"}, html("span", {style: `width: ${100 * fraction}%`}));

// The cells of a row of a table that have keys, as an object.
const rowFields = (content, row) => Object.fromEntries(
  content.columns.map((column, index) => [column.key, row[index]]).filter(([key]) => key));

// A group of many controls is one stop for Tab, the one whose tabindex is 0. If draw() replaces the
// control that has the focus, that one gets it.
function keepingFocus(id, draw) {
  const hadFocus = byId(id).contains(document.activeElement);
  draw();
  if (hadFocus)
    byId(id).querySelector("[tabindex='0']")?.focus({preventScroll: true});
}

function moveByArrows(id, selector) {
  byId(id).addEventListener("keydown", event => {
    const controls = [...byId(id).querySelectorAll(selector)];
    const step = {ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1}[event.key];
    if (step && !event.altKey && controls.includes(event.target)) {
      event.preventDefault();
      controls[controls.indexOf(event.target) + step]?.focus();
    }
  });
}

// Calls find(0) when the text changes, and find(1), find(2) and so on for each Enter after that.
function onSearch(id, find) {
  let turn = 0;
  byId(id).oninput = () => find(turn = 0);
  byId(id).onkeydown = event => {
    if (event.key === "Enter")
      find(++turn);
  };
}

// Listeners that show the lines which getLines() returns beside the pointer.
function tooltip(getLines) {
  const tip = byId("tip");
  return {
    onpointermove(event) {
      const lines = getLines(event);
      show("tip", lines.map(line => html("div", {}, line)));
      tip.hidden = !lines.length;
      const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20);
      const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
      tip.style.left = Math.max(0, left) + "px";
      tip.style.top = event.clientY + (fitsBelow ? 18 : -tip.offsetHeight - 8) + "px";
    },
    onpointerleave: () => tip.hidden = true,
    onpointerdown: () => tip.hidden = true,
  };
}

