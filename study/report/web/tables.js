// Keeps each table's row labels in view, and says where a table goes on beyond its frame.
"use strict";

function frameTable(frame) {
  const table = frame.querySelector("table");
  const labels = [...table.querySelectorAll("thead th.label")];
  const widths = labels.map((heading) => heading.getBoundingClientRect().width);
  const wide = frame.scrollWidth > frame.clientWidth + 1;
  const tall = frame.scrollHeight > frame.clientHeight + 1;
  const before = (column) => widths.slice(0, column).reduce((sum, width) => sum + width, 0);
  // Labels that took most of the frame would leave no room for the numbers.
  const pinned = wide && before(widths.length) < 0.6 * frame.clientWidth;
  if (pinned || table.classList.contains("pinned")) {
    table.classList.toggle("pinned", pinned);
    for (const label of table.querySelectorAll("th.label")) {
      label.style.left = pinned ? `${before(label.cellIndex)}px` : "";
    }
  }
  if (!frame.nextElementSibling?.matches(".more")) {
    frame.after(Object.assign(document.createElement("p"), { className: "more" }));
  }
  const rows = (table.rows.length - 1).toLocaleString("en");
  const ways = [tall && `down for all ${rows} rows`, wide && "sideways for more columns"];
  const more = ways.filter(Boolean).join(", and ");
  frame.nextElementSibling.textContent = more && `Scroll ${more}.`;
}

const frameTables = () => document.querySelectorAll(".scroll").forEach(frameTable);
addEventListener("DOMContentLoaded", frameTables);
addEventListener("resize", frameTables);
