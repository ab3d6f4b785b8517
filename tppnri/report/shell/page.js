"use strict";
// Labels are only ever read and written as text.

function setUpTable(box) {
  const body = box.querySelector("tbody");
  const headers = [...box.querySelectorAll("th")];
  const [filter, status] = [box.querySelector("input"), box.querySelector("output")];
  const [previous, next] = box.querySelectorAll("[data-step]");
  const size = Number(box.dataset.rowsPerPage);
  const columns = JSON.parse(body.dataset.columns); // as _Cells in table.py
  const original = [...columns[0].keys.keys()];
  const collator = new Intl.Collator(undefined, { numeric: true });
  let sorted = original;
  let page = 0;

  // A filter that equals a whole cell finds only such cells, so that "7" does not also find "17".
  function matching() {
    const query = filter?.value.trim().toLowerCase();
    if (!query) return sorted;
    const rowsWhere = (test) => {
      const hits = columns.filter(({ text }) => text).map(({ keys, texts }) => [keys, texts.map((label) => test(label.trim().toLowerCase()))]);
      return sorted.filter((row) => hits.some(([keys, hit]) => hit[keys[row]]));
    };
    const exact = rowsWhere((label) => label === query);
    return exact.length ? exact : rowsWhere((label) => label.includes(query));
  }

  function drawRow(row) {
    const line = body.insertRow();
    for (const { text, keys, known, texts, starts, bars } of columns) {
      const [cell, key] = [line.insertCell(), keys[row]];
      const run = text ? key : starts.findLastIndex((start) => start <= key);
      cell.textContent = texts[run];
      if (text) cell.className = "text";
      if (bars.length && key < known) {
        cell.className = `bar ${bars[run] < 0 ? "accent" : "main"}`;
        cell.style.setProperty("--size", `${Math.abs(bars[run])}%`);
      }
    }
  }

  function show() {
    const rows = matching();
    const shown = rows.slice(page * size, (page + 1) * size);
    body.replaceChildren();
    shown.forEach(drawRow);
    const [first, last, all] = [page * size + 1, page * size + shown.length, rows.length].map((n) => n.toLocaleString("en"));
    status.textContent = rows.length ? `${first} to ${last} of ${all}` : "No row matches";
    previous.disabled = page === 0;
    next.disabled = (page + 1) * size >= rows.length;
  }

  function sortBy(header, column) {
    const { text, keys, known, texts } = columns[column];
    const current = header.getAttribute("aria-sort");
    const sign = (current ? current === "descending" : text) ? 1 : -1;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const places = new Int32Array(texts.length);
    if (text) [...texts.keys()].sort((a, b) => collator.compare(texts[a], texts[b])).forEach((key, place) => (places[key] = place));
    const order = keys.map((key) => (key >= known ? keys.length : sign * (text ? places[key] : key)));
    sorted = [...original].sort((a, b) => order[a] - order[b]);
    page = 0;
    show();
  }

  headers.forEach((header, column) => header.addEventListener("click", () => sortBy(header, column)));
  filter?.addEventListener("input", () => { page = 0; show(); });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => { page += Number(button.dataset.step); show(); });
  }
  show();
}

function setUpGraph(graph) {
  const nodes = [...graph.querySelectorAll(".node")];
  let held = null;

  function highlight(node) {
    const id = node?.dataset.node;
    const near = new Set([id]);
    for (const arrow of graph.querySelectorAll(".arrow")) {
      const ends = [arrow.dataset.source, arrow.dataset.target];
      if (ends.includes(id)) ends.forEach((end) => near.add(end));
      arrow.classList.toggle("faded", Boolean(node) && !ends.includes(id));
    }
    for (const other of nodes) {
      other.classList.toggle("faded", Boolean(node) && !near.has(other.dataset.node));
      other.classList.toggle("chosen", other === node);
    }
  }

  for (const node of nodes) {
    node.addEventListener("pointerenter", () => highlight(node));
    node.addEventListener("pointerleave", () => highlight(held));
    node.addEventListener("focus", () => highlight((held = node)));
    node.addEventListener("blur", () => highlight((held = null)));
  }
}

function setUpMatrix(box) {
  const canvas = box.querySelector("canvas");
  const levels = JSON.parse(box.dataset.levels);
  const full = Number(box.dataset.full);
  const [main, accent, muted] = ["main", "accent", "muted"].map((tone) =>
    getComputedStyle(box).getPropertyValue(`--${tone}`).match(/\w\w/g).map((pair) => parseInt(pair, 16)));
  const image = new ImageData(canvas.width, canvas.height);
  levels.forEach((level, cell) => {
    image.data.set(level > full ? muted : level < 0 ? accent : main, 4 * cell);
    image.data[4 * cell + 3] = level > full ? 60 : (255 * Math.abs(level)) / full;
  });
  canvas.getContext("2d").putImageData(image, 0, 0);

  const [rows, columns] = [".rows", ".columns"].map((side) => box.querySelector(side).children);
  canvas.addEventListener("pointermove", (event) => {
    const at = (offset, length, count) => Math.max(0, Math.min(count - 1, Math.floor((offset / length) * count)));
    const row = at(event.offsetY, canvas.clientHeight, canvas.height);
    const column = at(event.offsetX, canvas.clientWidth, canvas.width);
    const level = levels[row * canvas.width + column];
    const value = level > full ? "none" : Number(((Math.abs(level) / full) * box.dataset.scale).toPrecision(3));
    const sign = level < 0 ? " (negative effect)" : "";
    box.querySelector("output").textContent = `${rows[row].title} → ${columns[column].title}: ${box.dataset.name} ${value}${sign}`;
  });
  box.querySelector("input")?.addEventListener("change", (event) => box.classList.toggle("crowded", !event.target.checked));
}

document.querySelectorAll(".table").forEach(setUpTable);
document.querySelectorAll(".graph").forEach(setUpGraph);
document.querySelectorAll(".matrix").forEach(setUpMatrix);
