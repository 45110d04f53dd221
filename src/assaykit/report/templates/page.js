const PAGE_ROWS = 15;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function formatted(value) {
  if (typeof value !== "number") return value ?? "";
  return value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(1) : String(value);
}

function drawTable(holder, { names, columns, total, file }) {
  const rows = (columns[0] ?? []).map((_, at) => columns.map((column) => column[at]));
  const kinds = columns.map((column) => (column.some((cell) => typeof cell === "number") ? "number" : ""));
  const search = Object.assign(add(holder, "input"), { type: "search", placeholder: "Search", hidden: rows.length <= PAGE_ROWS });
  const table = add(add(holder, "div", "", "scroll"), "table");
  const head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(holder, "button", "Show more");
  const status = add(holder, "span", "", "status");
  let shown = PAGE_ROWS;
  let sorted = { column: -1, direction: 1 };

  function refresh() {
    const words = search.value.toLowerCase();
    const found = rows.filter((row) => row.join("\t").toLowerCase().includes(words));
    body.replaceChildren();
    for (const row of found.slice(0, shown)) {
      const line = add(body, "tr");
      row.forEach((cell, at) => add(line, "td", formatted(cell), kinds[at]));
    }
    more.hidden = found.length <= shown;
    const parts = rows.length > PAGE_ROWS ? [`${Math.min(shown, found.length)} of ${found.length} rows.`] : [];
    if (!rows.length) parts.push("No rows.");
    if (total > rows.length) parts.push(`This page holds the first ${rows.length} of ${total}.`);
    if (file) parts.push(`Full table: ${file}`);
    status.textContent = parts.join(" ");
  }

  names.forEach((name, column) => {
    add(head, "th", name, kinds[column]).onclick = () => {
      sorted = { column, direction: sorted.column === column ? -sorted.direction : 1 };
      rows.sort(({ [column]: a }, { [column]: b }) =>
        a === null || b === null ? (a === null) - (b === null) : ((a > b) - (a < b)) * sorted.direction);
      refresh();
    };
  });
  search.oninput = refresh;
  more.onclick = () => { shown *= 4; refresh(); };
  refresh();
}

// Figures are drawn as they come into view, so that a long report opens at once.
const waiting = new Map();
window.drawn = Promise.resolve();

function drawFigure(holder) {
  const figure = waiting.get(holder);
  if (!waiting.delete(holder)) return;
  const heading = holder.previousElementSibling;
  const filename = heading.textContent.replace(/\W+/g, "-").toLowerCase();
  window.drawn = Promise.all([window.drawn, Plotly.newPlot(holder, figure.data, figure.layout, CONFIG)]);
  add(heading, "button", "SVG", "download").onclick = () => Plotly.downloadImage(holder, { format: "svg", filename, width: holder.clientWidth, height: holder.clientHeight });
}

function drawAll() {
  [...waiting.keys()].forEach(drawFigure);
  return window.drawn;
}

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && drawFigure(entry.target)),
  { rootMargin: "400px" },
);
const content = JSON.parse(document.getElementById("content").textContent);
document.querySelectorAll(".item").forEach((holder, at) => {
  if (content[at] === null) {
    add(holder, "p", "Too large for this page; the values are in the tables beside it.", "status");
  } else if (holder.classList.contains("table")) {
    drawTable(holder, content[at]);
  } else {
    holder.style.height = `${content[at].layout.height}px`;
    waiting.set(holder, content[at]);
    watcher.observe(holder);
  }
});
window.addEventListener("beforeprint", drawAll);
