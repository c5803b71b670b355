// Drawing with Plotly: one panel of the map, and the curves of one cell's seeds.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const SEED_DASHES = ["solid", "dash", "dot"];
const OUTLINE = { color: "#FF1493", width: 3 }; // of the open cell, unlike any verdict or shade
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1a1a1a" };
const GUIDE = { color: "#555555", width: 1 };

const byId = (id) => document.getElementById(id);

/** Children that are strings become text nodes, so a user's text is never read as markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Plotly reads tags and entities in its labels, so there a user's text must be escaped. */
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text) => (text.length > 28 ? `${text.slice(0, 12)}…${text.slice(-15)}` : text);

function clear(holder) {
  holder.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  holder.replaceChildren();
}

/** Good values are dark under every colouring, as they are in the figures. */
const palette = (colouring) => (colouring.goodIsHigh ? [...data.palette].reverse() : data.palette);

function seedStyle(rank) {
  const round = Math.floor(rank / data.seedColours.length);
  return { color: data.seedColours[rank % data.seedColours.length], dash: SEED_DASHES[round % SEED_DASHES.length] };
}

/** Broken between words, into lines of about that many characters. */
const wrapped = (text, length) => text.match(new RegExp(`\\S(.{0,${length - 2}}\\S)?(?= |$)|\\S+`, "g")) ?? [];

function namedAxis(title, names, pixelsEach, pixelsNeeded) {
  const stride = Math.ceil(pixelsNeeded / pixelsEach);
  const places = names.map((_, place) => place).filter((place) => place % stride === 0);
  return {
    title: { text: title.map(literal).join("<br>"), standoff: 6, font: { size: 12 } },
    tickvals: places,
    ticktext: places.map((place) => literal(shortened(names[place]))),
    range: [-0.5, names.length - 0.5],
    ...{ showgrid: false, zeroline: false, fixedrange: true, automargin: true },
  };
}

const textWidth = (names) => 7 * Math.max(...names.map((name) => shortened(name).length));

/** The widths that a cell of the map needs for its text, and that a panel needs for its cells. */
const cellWidth = (colouring) => (colouring === data.colourings[0] ? 44 : 54);
const panelWidth = (xs, ys, colouring) => Math.max(200, cellWidth(colouring) * xs.length + textWidth(ys) + 60);

/** `grid[row][column]` is a cell or undefined. `xs` and `ys` name its columns and its rows. */
function drawPanel(plot, { grid, x, y, xs, ys, width, colouring, open }) {
  const which = data.colourings.indexOf(colouring);
  const each = (read) => grid.map((row) => row.map((cell) => (cell ? read(cell) : null)));
  const across = (width - textWidth(ys) - 60) / xs.length;
  const up = Math.max(3, Math.min(30, 480 / ys.length));
  const slanted = textWidth(xs) + 4 > across;
  const tall = Math.max(y ? 84 : 0, up * ys.length);
  const [below, beside] = [wrapped(x?.label ?? "", Math.floor((across * xs.length) / 7)), wrapped(y?.label ?? "", Math.floor(tall / 7))];
  const colours = palette(colouring);
  const common = { type: "heatmap", showscale: false, zmin: 0, zmax: 1, hoverongaps: false };
  const gap = Math.min(across, up) > 8 ? 2 : 0;
  const layer = (colorscale, color, z) => ({
    ...{ ...common, colorscale, z, xgap: gap, ygap: gap, hoverinfo: "text", textfont: { size: 11, color } },
    text: z.map((row, j) => row.map((v, i) => (v === null ? "" : grid[j][i].shown[which][1]))),
    texttemplate: across >= cellWidth(colouring) - 6 && up >= 14 ? "%{text}" : "",
    hovertext: each((cell) => `${literal(cell.title).replaceAll(", ", "<br>")}<br><b>${cell.shown[which][1]}</b><br>${cell.tally}`),
  });
  const scale = colours.map((colour, i) => [i / (colours.length - 1), colour]);
  const dark = (shade) => (colouring.goodIsHigh ? 1 - shade : shade) < 0.5;
  const shades = (kept) => each(({ shown: { [which]: [shade] } }) => (kept(shade) ? (shade ?? 0) : null));
  // A layer's text has one colour. A cell that has no value here is grey, and can still be opened.
  const layers = [
    layer([[0, "#e4e4e4"], [1, "#e4e4e4"]], "black", shades((shade) => shade === null)),
    layer(scale, "white", shades((shade) => shade !== null && dark(shade))),
    layer(scale, "black", shades((shade) => shade !== null && !dark(shade))),
  ].filter(({ z }) => z.flat().some((value) => value !== null));
  Plotly.newPlot(plot, layers, {
    width,
    height: tall + 40 + 16 * below.length + (slanted ? 0.65 * textWidth(xs) : 0),
    font: FONT,
    margin: { l: 10, r: 10, t: 4, b: 10 },
    // By default Plotly keeps 64 pixels for the cells, and cuts off the axes of a smaller map.
    ...{ minreducedheight: 20, minreducedwidth: 20 },
    xaxis: { ...namedAxis(below, xs, across, slanted ? 24 : 1), tickangle: slanted ? -40 : 0, visible: Boolean(x) },
    yaxis: { ...namedAxis(beside, ys, up, 14), visible: Boolean(y) },
  }, { displayModeBar: false });
  plot.on("plotly_click", ({ points: [point] }) => open(grid[point.y][point.x]));
  plot.grid = grid;
}

function outline(plot, cell) {
  const row = plot.grid.findIndex((cells) => cells.includes(cell));
  const column = plot.grid[row]?.indexOf(cell);
  const box = { x0: column - 0.48, x1: column + 0.48, y0: row - 0.46, y1: row + 0.46 };
  const shapes = row < 0 ? [] : [{ type: "rect", ...box, line: OUTLINE }];
  if (shapes.length || plot.layout.shapes?.length) Plotly.relayout(plot, { shapes });
}

const CHARTS = {
  nmse: { y: "Normalized error", logY: true, logX: true, tested: true },
  other: { y: "Error of the counterexample", logY: true, logX: true, tested: true },
  accuracy: { y: "Accuracy", tested: true },
  loss: { x: "Training step", y: "Training loss", logY: true },
  finish: { x: "Step of the exact finish", y: "Normalized training error", logY: true },
};

/** A log scale of whole decades around the values. */
function decades(values) {
  const powers = values.filter((value) => value !== null).map(Math.log10);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0));
  const high = Math.max(low + 1, Math.ceil(powers.reduce((a, b) => Math.max(a, b), low)));
  const margin = 0.13 * (high - low); // for the label of a guide
  const ticks = { tick0: 0, dtick: Math.ceil((high - low) / 6), exponentformat: "power", minexponent: 1 };
  return { type: "log", range: [low - margin, high + margin], ...ticks };
}

function positions(traces) {
  const last = Math.max(...traces.map((trace) => trace.x.at(-1)));
  const tickvals = [1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6].flatMap((ten) => (last > 1e3 ? [ten] : [ten, 2 * ten, 5 * ten]));
  return { type: "log", tickvals, ticktext: tickvals.map((tick) => tick.toLocaleString("en")) };
}

/** Steps and lengths are whole, so a short axis must have no ticks between them. */
const fewSteps = (traces) => (traces.every((trace) => trace.x.at(-1) - trace.x[0] < 10) ? { dtick: 1 } : {});

function drawCurves(plot, cell, name, width) {
  const chart = CHARTS[name];
  const traces = cell.seeds.flatMap((seed, rank) => {
    if (!seed[name]) return [];
    const [grid, values] = seed[name];
    return {
      name: `seed ${seed.seed}`,
      x: data.grids[grid],
      y: values.map((v) => (v === null ? null : chart.logY ? 10 ** (v / 100) : v / 1000)),
      mode: values.length > 20 ? "lines" : "lines+markers",
      line: { ...seedStyle(rank), width: 1.5 },
      marker: { size: 4 },
      hovertemplate: "%{y:.2g} at %{x}",
    };
  });
  const guide = (text, place, xanchor = "right") => ({
    ...{ type: "line", line: { ...GUIDE, dash: "dot" }, ...place },
    label: { text, textposition: "end", textangle: 0, xanchor, yanchor: "top", font: { size: 10, color: GUIDE.color } },
  });
  const anchor = traces.some((trace) => cell.T < 2 * trace.x[0]) ? "left" : "right"; // no room left of the first position
  const shapes = chart.tested ? [guide("T", { x0: cell.T, x1: cell.T, yref: "paper", y0: 0, y1: 1 }, anchor)] : [];
  if (chart.tested && chart.logY) {
    shapes.push(guide("tolerance", { xref: "paper", x0: 0, x1: 1, y0: cell.tolerance, y1: cell.tolerance }));
  }
  if (chart.logY && traces.some((trace) => trace.y.some((y) => y >= 0.99 * data.highest))) {
    shapes.push(guide("this or more", { xref: "paper", x0: 0, x1: 1, y0: data.highest, y1: data.highest }));
  }
  const along = cell.seeds.find((seed) => seed.axis)?.axis === "length" ? "Length" : "Position";
  const axis = (text) => ({ title: { text, standoff: 6, font: { size: 12 } }, automargin: true, zeroline: false, gridcolor: "#eee" });
  const drawn = [...traces.flatMap((trace) => trace.y), ...(chart.tested && chart.logY ? [cell.tolerance] : [])];
  Plotly.newPlot(plot, traces, {
    ...{ width, height: 240, font: FONT, shapes, showlegend: false, margin: { l: 10, r: 16, t: 24, b: 10 } },
    xaxis: { ...axis(chart.x ?? along), ...(chart.logX ? positions(traces) : { tickformat: ",d", ...fewSteps(traces) }) },
    yaxis: { ...axis(chart.y), ...(chart.logY ? decades(drawn) : { range: [-0.03, 1.03] }) },
  }, { displaylogo: false, modeBarButtons: [["toImage", "resetScale2d"]] });
}
