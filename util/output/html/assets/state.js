// What the reader has chosen lives in the address, so that a reload, Back and a link all keep it.
// It names things, and never gives their rank, so that it means the same in the next report.

const SAVE_DELAY_MS = 150;

const state = {
  values: new URLSearchParams(location.hash.slice(1)),
  timer: null,
  followers: [],

  get(key) {
    return this.values.get(key);
  },

  // Null and "" remove a key.
  change(changes) {
    for (const [key, value] of Object.entries(changes))
      value === null || value === "" ? this.values.delete(key) : this.values.set(key, value);
  },

  // "notes" is what the entry of the history keeps beside its address.
  save(notes = {}) {
    clearTimeout(this.timer);
    history.replaceState({...history.state, ...notes}, "", "#" + this.values);
  },

  set(changes) {
    this.change(changes);
    this.save();
  },

  // For what changes with every move of the mouse: browsers limit how often the address may.
  setSoon(changes) {
    this.change(changes);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.save(), SAVE_DELAY_MS);
  },

  // Makes a new entry, from which Back returns to this one.
  go(changes, notes) {
    this.change(changes);
    history.pushState(notes, "", "#" + this.values);
  },

  // Calls draw() now, and whenever the browser goes to an entry in which one of the keys differs.
  follow(keys, draw) {
    this.followers.push({keys, draw});
    draw();
  },

  read() {
    const old = this.values;
    clearTimeout(this.timer);
    this.values = new URLSearchParams(location.hash.slice(1));
    for (const {keys, draw} of this.followers) {
      if (keys.some(key => old.get(key) !== this.get(key)))
        draw();
    }
  },
};

// The counts that the switches choose. A variant has only the parts in which it differs.
let counts, unit;

function chooseCounts() {
  const weight = data.variants.some(variant => variant.weight === state.get("weight")) ?
    state.get("weight") : data.variants[0].weight;
  const inline = state.get("inline") === null ? data.inline : state.get("inline") === "1";
  const ofWeight = data.variants.filter(variant => variant.weight === weight);
  const chosen = ofWeight.find(variant => variant.inline === inline) ?? ofWeight[0];

  // Edges and loops have no time, so they stay as they are by instructions.
  const {edge, loop} = data.variants.find(variant => variant.weight === "instructions")?.tables ?? {};
  const untimed = Object.entries({edge, loop}).filter(([, table]) => table);

  counts = {...ofWeight[0], ...chosen,
            tables: {...ofWeight[0].tables, ...chosen.tables, ...Object.fromEntries(untimed)}};
  unit = counts.unit;
}

const isTimed = () => "remarks" in counts;
const formatWeight = weight => (counts.weight === "time" ? formatDuration : formatCount)(weight);
const weighed = weight => counts.weight === "time" ? formatDuration(weight) : counted(weight, unit);
// As in "of all instructions".
const weightName = () => counts.weight === "time" ? "time" : unit + "s";
