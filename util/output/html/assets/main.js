// The theme follows the system's, until the button is pressed.
function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const {classList} = document.documentElement;

  system.onchange = () => classList.toggle("dark", system.matches);
  system.onchange();
  byId("theme").onclick = () => classList.toggle("dark");
}

setUpTheme();
showSummary();
setUpCode();
showTables();
showFlame();
drawCharts();
followLocation();
addEventListener("resize", () => {
  drawCharts();
  drawFlame();
});
