// The menus that choose a slice of the study, and the cell that is open below its map.

const ROLES = ["Across", "Up", "Panels"];
const byId = (id) => document.getElementById(id);
const view = {
  drawn: data.start.drawn, // for each role, the number of an axis, or null
  held: [...data.cells[data.start.cell].at], // for each axis, the value at which it is held if not drawn
  colouring: data.colourings.find(({ label }) => label === data.start.colouring),
  cell: data.cells[data.start.cell],
};

const heldAxes = () => data.axes.map((_, axis) => axis).filter((axis) => !view.drawn.includes(axis));
const matches = (cell, axes) => axes.every((axis) => cell.at[axis] === view.held[axis]);
const valuesOf = (cells, axis) =>
  axis === null ? [0] : [...new Set(cells.map((cell) => cell.at[axis]))].sort((a, b) => a - b);

/**
 * A study need not have a cell for every combination, so the held values may have to follow a choice.
 * After a choice of axes, they move to a slice along which most of those vary. After a choice of the
 * value of `pinned`, they move only as far as they must for the map to have a cell.
 */
function settle(pinned) {
  const axes = heldAxes();
  const eligible = data.cells.filter((cell) => pinned === undefined || matches(cell, [pinned]));
  const slices = new Map();
  for (const cell of eligible) {
    const key = axes.map((axis) => cell.at[axis]).join();
    (slices.get(key) ?? slices.set(key, []).get(key)).push(cell);
  }
  const merit = (cells) => {
    const varying = view.drawn.filter((axis) => valuesOf(cells, axis).length > 1).length;
    const kept = axes.filter((axis) => matches(cells[0], [axis])).length;
    return pinned === undefined ? [varying, kept, cells.length] : [kept, varying, cells.length];
  };
  const ranked = [...slices.values()].map((cells) => ({ cells, merit: merit(cells) }));
  ranked.sort((a, b) => b.merit.map((x, i) => x - a.merit[i]).find(Boolean) ?? 0);
  for (const axis of axes) view.held[axis] = ranked[0].cells[0].at[axis];
}

function menu(name, label, options, chosen, choose) {
  const select = element("select", { name }, ...options.map(([value, text, apart]) =>
    element("option", { value: String(value), selected: value === chosen, className: apart ? "apart" : "" }, text)));
  select.onchange = () => {
    choose(options[select.selectedIndex][0]);
    drawMap();
    byId("menus").elements[name]?.focus();
  };
  return element("label", {}, label, select);
}

function drawMenus() {
  const fits = (axis, role) =>
    axis === null || ROLES[role] !== "Panels" || data.axes[axis].values.length <= data.mostPanels;
  const roles = ROLES.slice(0, data.axes.length).map((label, role) => {
    const options = [[null, "nothing"], ...data.axes.map((axis, number) => [number, axis.label])];
    return menu(label.toLowerCase(), label, options.filter(([axis]) => fits(axis, role)), view.drawn[role], (axis) => {
      const [rival, before] = [axis === null ? -1 : view.drawn.indexOf(axis), view.drawn[role]];
      if (rival >= 0) view.drawn[rival] = fits(before, rival) ? before : null;
      view.drawn[role] = axis;
      settle();
    });
  });
  const held = heldAxes().map((axis) => {
    const others = heldAxes().filter((other) => other !== axis);
    const near = new Set(valuesOf(data.cells.filter((cell) => matches(cell, others)), axis));
    const options = data.axes[axis].values.map((text, value) => [value, text, !near.has(value)]);
    return menu(`held-${axis}`, `${data.axes[axis].label}, held at`, options, view.held[axis], (value) => {
      view.held[axis] = value;
      settle(axis);
    });
  });
  const colourings = data.colourings.map((colouring, number) => [number, colouring.label]);
  const colour = menu("colour", "Colour", colourings, data.colourings.indexOf(view.colouring), (number) => {
    view.colouring = data.colourings[number];
  });
  byId("menus").replaceChildren(...roles, colour, ...held);
}

function drawKey() {
  const { ticks } = view.colouring;
  const bar = element("div");
  bar.style.background = `linear-gradient(to right, ${palette(view.colouring).join()})`;
  const labels = element("div", { className: "ticks" }, ...ticks.map((tick) => element("span", {}, tick)));
  const counts = view.colouring === data.colourings[0];
  const note = counts ? "A ? marks a cell that is unsettled." : "Each cell has its median over seeds.";
  byId("key").replaceChildren(element("div", { className: "bar" }, bar, labels), `Click a cell to see its seeds. ${note}`);
}

function drawMap() {
  const [x, y, panel] = view.drawn;
  const axes = heldAxes();
  const cells = data.cells.filter((cell) => matches(cell, axes));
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
  drawCell(cells.includes(view.cell) ? view.cell : cells[0]);
}

function openCell(cell) {
  drawCell(cell);
  byId("charts").scrollIntoView({ block: "nearest" });
}

function trialLink(id) {
  const address = byId("mlflow")?.value.trim().replace(/\/+$/, "");
  if (!/^https?:\/\//i.test(address ?? "")) return id;
  const search = encodeURIComponent(`tags.trial_id = '${id}'`);
  const runs = `${address}/#/experiments/${encodeURIComponent(data.mlflow.experiment)}/runs`;
  const href = `${runs}?searchFilter=${search}&workflowType=machine_learning`;
  return element("a", { href, target: "_blank", rel: "noreferrer" }, id);
}

function drawSeeds() {
  const rows = view.cell.seeds.map((seed, rank) => {
    const { color, dash } = seedLook(rank);
    const swatch = element("span", { className: "swatch" });
    swatch.style.borderTop = `3px ${{ dash: "dashed", dot: "dotted" }[dash] ?? "solid"} ${color}`;
    const verdict = element("span", { className: `seed ${seed.verdict}` }, data.verdicts[seed.verdict]);
    const told = [seed.error ?? seed.cause, seed.convergence, seed.attempts, seed.fit, seed.far, seed.horizon];
    const fields = [verdict, ...told.map((value) => value ?? "–"), element("code", {}, trialLink(seed.id))];
    const label = element("th", { className: "label", scope: "row" }, swatch, seed.seed);
    return element("tr", {}, label, ...fields.map((field, i) => element("td", { className: i === 1 ? "words" : "" }, field)));
  });
  byId("seeds").tBodies[0].replaceChildren(...rows);
  frameTable(byId("seeds").parentElement);
}

function drawCell(cell) {
  view.cell = cell;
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
  view.cell = data.cells[row.dataset.cell];
  view.held = [...view.cell.at];
  drawMap();
  byId("cell").scrollIntoView({ block: "end" });
}

byId("cells").onclick = byId("cells").onkeydown = openRow;
byId("mlflow")?.addEventListener("input", drawSeeds);
let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (drawnWidth !== (drawnWidth = document.body.clientWidth)) drawMap();
});
drawMap();
