// The menus that choose a slice of the study, and the cell that is open below its map.

function menu(name, label, options, chosen, choose) {
  const select = element("select", { name }, ...options.map(([value, text, apart]) =>
    element("option", { value: String(value), selected: value === chosen, className: apart ? "apart" : "" }, text)));
  select.onchange = () => {
    choose(options[select.selectedIndex][0]);
    rememberView();
    drawMap();
    byId("menus").elements[name]?.focus();
  };
  return element("label", {}, label, select);
}

function drawMenus() {
  const roles = ROLES.slice(0, data.axes.length).map((label, role) => {
    const options = [[null, "nothing"], ...data.axes.map((axis, number) => [number, axis.label])];
    return menu(label.toLowerCase(), label, options.filter(([axis]) => fits(axis, role)), view.drawn[role], (axis) => drawAxis(role, axis));
  });
  const held = heldAxes().map((axis) => {
    const others = heldAxes().filter((other) => other !== axis);
    const near = new Set(valuesOf(data.cells.filter((cell) => matches(cell, others)), axis));
    const options = data.axes[axis].values.map((text, value) => [value, text, !near.has(value)]);
    return menu(`held-${axis}`, `${data.axes[axis].label}, held at`, options, view.cell.at[axis], (value) => holdAxis(axis, value));
  });
  const colourings = data.colourings.map((colouring, number) => [number, colouring.label]);
  const colour = menu("colour", "Colour", colourings, data.colourings.indexOf(view.colouring), (number) => {
    view.colouring = data.colourings[number];
  });
  byId("menus").replaceChildren(...roles, colour, ...held);
  byId("fuller").hidden = varying(fullestSlice()) === varying(shownSlice());
}

function drawKey() {
  const { ticks, note } = view.colouring;
  const bar = element("div");
  bar.style.background = `linear-gradient(to right, ${palette(view.colouring).join()})`;
  const labels = element("div", { className: "ticks" }, ...ticks.map((tick) => element("span", {}, tick)));
  byId("key").replaceChildren(element("div", { className: "bar" }, bar, labels), `Click a cell to see its seeds. ${note}`);
}

function drawMap() {
  const [x, y, panel] = view.drawn;
  const cells = shownSlice();
  const [columns, rows, panels] = view.drawn.map((axis) => valuesOf(cells, axis));
  const names = (axis, values) => values.map((value) => data.axes[axis]?.values[value] ?? "");
  const [xs, ys] = [names(x, columns), names(y, rows)];
  const holder = byId("panels");
  const needed = Math.min(holder.clientWidth - 8, panelWidth(xs, ys, view.colouring));
  const abreast = Math.ceil(panels.length / Math.ceil(panels.length / Math.floor(holder.clientWidth / (needed + 8))));
  const width = Math.floor(Math.min(1.6 * needed, holder.clientWidth / abreast - 8));
  drawMenus();
  clear(holder);
  for (const value of panels) {
    const grid = rows.map(() => columns.map(() => undefined));
    for (const cell of cells.filter((cell) => (cell.at[panel] ?? 0) === value)) {
      grid[rows.indexOf(cell.at[y] ?? 0)][columns.indexOf(cell.at[x] ?? 0)] = cell;
    }
    const plot = element("div");
    const title = panel === null ? "" : data.axes[panel].titles[value];
    const frame = element("div", {}, element("h4", {}, title), plot);
    frame.style.width = `${width}px`;
    holder.append(frame);
    drawPanel(plot, { grid, x: data.axes[x], y: data.axes[y], xs, ys, width, colouring: view.colouring, open: openCell });
  }
  drawKey();
  drawCell();
}

function openCell(cell) {
  view.cell = view.opened = cell;
  rememberView();
  drawCell();
  byId("charts").scrollIntoView({ block: "nearest" });
}

function drawSeeds() {
  const rows = view.cell.seeds.map((seed, rank) => {
    const { color, dash } = seedStyle(rank);
    const swatch = element("span", { className: "swatch" });
    swatch.style.borderTop = `3px ${{ dash: "dashed", dot: "dotted" }[dash] ?? "solid"} ${color}`;
    const verdict = element("span", { className: `seed ${seed.verdict} ${seed.cause ?? seed.counterexample ?? ""}` }, data.verdicts[seed.verdict] ?? "–");
    const details = [seed.error ?? seed.cause, seed.convergence, seed.attempts, seed.fit, seed.far, seed.horizon];
    if (data.searched) details.push(seed.counterexample, seed.worst);
    const fields = [verdict, ...details.map((value) => value ?? "–"), element("code", {}, trialLink(seed.id))];
    const label = element("th", { className: "label", scope: "row" }, swatch, seed.seed);
    return element("tr", {}, label, ...fields.map((field, i) => element("td", { className: i === 1 ? "words" : "" }, field)));
  });
  byId("seeds").tBodies[0].replaceChildren(...rows);
  frameTable(byId("seeds").parentElement);
}

function drawCell() {
  const { cell } = view;
  byId("panels").querySelectorAll(".js-plotly-plot").forEach((plot) => outline(plot, cell));
  const waiting = cell.waiting ? ` (seeds that have not run: ${cell.waiting})` : "";
  byId("cell").querySelector("h3").textContent = `The seeds${cell.title && " at "}${cell.title}${waiting}`;
  const holder = byId("charts");
  const names = Object.keys(CHARTS).filter((name) => cell.seeds.some((seed) => seed[name]?.[1].some((value) => value !== null)));
  const abreast = Math.max(1, Math.min(names.length, Math.floor(holder.clientWidth / 320)));
  clear(holder);
  for (const name of names) {
    const plot = holder.appendChild(element("div", { id: `chart-${name}` }));
    drawCurves(plot, cell, name, Math.min(620, Math.floor(holder.clientWidth / abreast) - 8));
  }
  drawSeeds();
}

function openRow(event) {
  const row = event.target.closest("tr[data-cell]");
  if (!row || (event.type === "keydown" && event.key !== "Enter") || String(getSelection())) return;
  view.cell = view.opened = data.cells[row.dataset.cell];
  rememberView();
  drawMap();
  byId("cell").scrollIntoView({ block: "end" });
}

byId("cells").onclick = byId("cells").onkeydown = openRow;
byId("fuller").querySelector("button").onclick = () => {
  view.cell = view.opened = nearest(fullestSlice());
  rememberView();
  drawMap();
};
byId("mlflow")?.addEventListener("input", drawSeeds);
addEventListener("pageshow", drawSeeds); // Going back, the browser fills in MLflow's address as it was typed.
addEventListener("popstate", () => recallView() && drawMap());
let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (drawnWidth !== (drawnWidth = document.body.clientWidth)) drawMap();
});
recallView();
drawMap();
