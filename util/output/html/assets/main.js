// The theme follows the system's, until the button is pressed.
function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => state.get("theme") ? state.get("theme") === "dark" : system.matches;

  function draw() {
    document.documentElement.classList.toggle("dark", isDark());
    drawTimeline();
  }

  system.onchange = draw;
  state.follow(["theme"], draw);
  byId("theme").onclick = () => {
    state.set({theme: isDark() ? "light" : "dark"});
    draw();
  };
}

function showCounts() {
  chooseCounts();
  byId("weight").value = counts.weight;
  byId("inline").checked = counts.inline;
  show("weight-note", isTimed() ? `${capitalised(counts.weight)}: ` +
       counts.remarks.map((remark, index) => index ? capitalised(remark) : remark).join(". ") + "." : null);
  byId("weight-note").hidden = !isTimed();
  indexCode();
  readFlame();
  drawCharts();
  showFlame();
  showTable();
}

function setUpSwitches() {
  const weights = [...new Set(data.variants.map(variant => variant.weight))];

  function choose(changes) {
    state.set(changes);
    showCounts();
  }

  show("weight", weights.map(weight => html("option", {}, weight)));
  byId("weight").parentNode.hidden = weights.length < 2;
  byId("inline").parentNode.hidden = data.variants.length === weights.length;
  byId("weight").onchange = event => choose({weight: event.target.value});
  byId("inline").onchange = event => choose({inline: Number(event.target.checked)});
  state.follow(["weight", "inline"], showCounts);
}

// The address is taken, so these are no links.
function setUpSections() {
  for (const button of byId("sections").children) {
    const section = byId(button.dataset.to);
    button.hidden = section.hidden;
    button.onclick = () => {
      section.scrollIntoView();
      section.querySelector("[tabindex='0']")?.focus({preventScroll: true});
    };
  }
}

showSummary();
setUpSwitches();
setUpCharts();
setUpFlame();
setUpTable();
setUpTimeline();
setUpTheme();
setUpSections();
setUpCode();
addEventListener("popstate", () => {
  state.read();
  followCode();
});
addEventListener("resize", () => {
  drawCharts();
  drawFlame();
  drawTimeline();
});
