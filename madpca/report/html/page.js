const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const groupMenu = document.getElementById("group");
const groupRows = [...document.querySelectorAll(".groups tbody tr")];
const phone = matchMedia("(max-width: 640px)");
const parts = [main.cloneNode(true), ...[...document.querySelectorAll("template")].map((t) => t.content)];
const drawn = new Map();
let queue = Promise.resolve();

// What the reader has chosen in this chart's section.
function choiceFor(element, group) {
  const control = (name) => element.closest("section").querySelector(`[name=${name}]`);
  if (control("threshold")) return { threshold: control("threshold").value / 100 };
  if (element.dataset.chart === "components" || element.dataset.chart === "variances") return {};
  const [x, y] = [control("x")?.selectedIndex ?? 0, control("y")?.selectedIndex ?? 1];
  return { x: group.axes[x], y: group.axes[y] };
}

// Completes a specification as `complete` in specs.py does.
async function draw(element) {
  if (!element.isConnected) return;
  const group = data.groups[groupMenu?.selectedIndex ?? 0];
  const spec = structuredClone(data.specs[phone.matches ? "narrow" : "wide"][element.dataset.chart]);
  const choice = choiceFor(element, group);
  for (const channel of ["x", "y"]) if (choice[channel]) spec.encoding[channel].title = choice[channel].title;
  spec.transform.unshift({ calculate: JSON.stringify(choice), as: "choice" });
  spec.data = { values: structuredClone(element.dataset.rows.split(" ").flatMap((name) => group[name])) };
  drawn.get(element)?.finalize();
  element.style.minHeight = `${element.offsetHeight}px`; // or the page would jump while the chart is away
  drawn.set(element, await vegaEmbed(element, spec, { mode: "vega-lite", renderer: "svg", actions: false }));
  element.style.minHeight = "";
}

// One drawing at a time, so that quick choices cannot overtake each other.
function drawWithin(parent) {
  main.ariaBusy = "true";
  for (const element of parent.querySelectorAll("[data-chart]")) {
    queue = queue.then(() => draw(element)).catch(console.error);
  }
  const last = queue;
  last.then(() => (main.ariaBusy = String(last !== queue)));
}

function showGroup(index) {
  const choices = [...main.querySelectorAll("[name]")].map((control) => [control.name, control.value]);
  for (const chart of drawn.values()) chart.finalize();
  drawn.clear();
  groupMenu.selectedIndex = index;
  groupRows.forEach((row, i) => row.classList.toggle("chosen", i === index));
  main.style.minHeight = `${main.offsetHeight}px`;
  main.replaceChildren(...parts[index].cloneNode(true).childNodes);
  // Groups are compared on the same axes, where they have them.
  const controls = [...main.querySelectorAll("[name]")];
  const offers = (control, value) => !control?.options || [...control.options].some((o) => o.value === value);
  if (choices.every(([name, value], i) => controls[i]?.name === name && offers(controls[i], value))) {
    choices.forEach(([, value], i) => (controls[i].value = value));
  }
  drawWithin(main);
  queue.then(() => (main.style.minHeight = ""));
}

main.addEventListener("change", ({ target }) => {
  if (!target.reportValidity()) return;
  const section = target.closest("section");
  for (const other of section.querySelectorAll("select")) {
    const isTaken = other !== target && other.selectedIndex === target.selectedIndex;
    if (isTaken) other.selectedIndex = target.selectedIndex === 0 ? 1 : 0;
  }
  drawWithin(section);
});
phone.addEventListener("change", () => drawWithin(main));
groupMenu?.addEventListener("change", () => showGroup(groupMenu.selectedIndex));
groupRows.forEach((row, index) => row.addEventListener("click", () => showGroup(index)));
if (groupMenu) showGroup(groupMenu.selectedIndex);
else drawWithin(main);
