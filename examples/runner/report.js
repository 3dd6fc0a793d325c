// Draws the charts of example.toml. Values reach the page only as text.
/* global echarts */

/**
 * @typedef {object} Chart One entry of `charts`. A table has no `label` or `values`.
 * @property {string} result
 * @property {string} title
 * @property {string} [about]
 * @property {"bar" | "ranking" | "line" | "table"} kind
 * @property {boolean} [wide]
 * @property {string} label
 * @property {string[]} values
 * @property {string} [split]
 * @property {string} [caption]
 * @property {boolean} [stack]
 * @property {number} [label_every]
 */
/** @typedef {string | number | boolean | null} Cell */
/** @typedef {{ columns: Record<string, string>, rows: Cell[][] }} Result Each column has its SQL type. */
/** @typedef {{ value: number | null, caption?: string }} Point */

/** @param {string} selector */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {{ charts: Chart[], results: Record<string, Result>, missing: string[] }} */
const { charts, results, missing } = JSON.parse(element("#data").textContent);
const MOST_ROWS = 1000;
const MOST_BARS = 40;
/** In pixels: the least that a bar with a caption needs, and about what a letter of an axis takes. */
const [CAPTION_WIDTH, LETTER_WIDTH] = [20, 7];
const COLORS = ["#2f6fb0", "#e39a34", "#3d9a78", "#c9574d", "#8268b3", "#58b0cf", "#9a7552", "#d583b0", "#9aa83f", "#7d8a96"];

/** @param {string} name */
const heading = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
/** @param {string} type */
const isNumeric = (type) => /INT|DECIMAL|DOUBLE/.test(type);
/**
 * G, since a B for billions would read as bytes.
 * @param {number} value
 */
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }).replace("B", "G");

/**
 * @param {unknown} value
 * @param {string} name The column's name.
 * @param {string} type The column's SQL type.
 */
function show(value, name, type) {
  if (value == null) return type === "DOUBLE" ? "–" : "(no value)";
  if (!isNumeric(type) || /^year$|_id$/.test(name)) return String(value);
  const digits = type.includes("INT") ? 0 : 2;
  const style = name.endsWith("_ratio") ? "percent" : "decimal";
  return Number(value).toLocaleString("en", { style, minimumFractionDigits: digits, maximumFractionDigits: digits });
}

/**
 * @param {HTMLElement} parent
 * @param {string} tag
 */
function add(parent, tag, textContent = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent }, className && { className }));
}

/**
 * @param {HTMLElement} parent
 * @param {Result} result
 */
function drawTable(parent, { columns, rows }) {
  const table = add(add(parent, "div", "", "rows"), "table");
  const fields = Object.entries(columns);
  /** @param {string} type */
  const align = (type) => (isNumeric(type) ? "number" : "");
  const head = add(table, "tr");
  for (const [name, type] of fields) add(head, "th", heading(name), align(type));
  for (const row of rows.slice(0, MOST_ROWS)) {
    const line = add(table, "tr");
    fields.forEach(([name, type], at) => add(line, "td", show(row[at], name, type), align(type)));
  }
  if (rows.length > MOST_ROWS) add(parent, "p", `The first ${MOST_ROWS} rows. The results folder has all.`);
}

/**
 * The labels, and a series for each column in `values` or for each value of the column `split`.
 * @param {Chart} chart
 * @param {Result} result
 */
function pivot(chart, { columns, rows }) {
  const names = Object.keys(columns);
  /** @type {(row: Cell[], name: string) => Cell} */
  const cell = (row, name) => row[names.indexOf(name)];
  /** @type {(row: Cell[], name: string) => string} */
  const text = (row, name) => show(cell(row, name), name, columns[name]);
  // Labels and series are told apart by their values, since different values may be shown alike.
  /** @type {(row: Cell[], names: string[]) => string} */
  const keyOf = (row, names) => JSON.stringify(names.map((name) => cell(row, name)));
  const labelColumns = [...chart.label.matchAll(/{(\w+)}/g)].map(([, name]) => name);
  /** @type {string[]} */
  const labels = [];
  const positions = new Map();
  const series = new Map();
  for (const row of rows) {
    const labelKey = keyOf(row, labelColumns);
    if (!positions.has(labelKey)) {
      positions.set(labelKey, labels.length);
      labels.push(chart.label.replace(/{(\w+)}/g, (_, name) => text(row, name)));
    }
    for (const value of chart.values) {
      const name = chart.split ? text(row, chart.split) : heading(value);
      const key = chart.split ? keyOf(row, [chart.split]) : value;
      if (!series.has(key)) series.set(key, { name, data: [] });
      const amount = cell(row, value) === null ? null : Number(cell(row, value));
      series.get(key).data[positions.get(labelKey)] = { value: amount, caption: chart.caption && text(row, chart.caption) };
    }
  }
  const all = [...series.values()];
  if (chart.split) all.sort((a, b) => a.name.localeCompare(b.name));
  return { labels, series: all };
}

/**
 * @param {Chart} chart
 * @param {string[]} labels
 * @param {{ name: string, data: Point[] }[]} series
 * @param {number} width
 */
function axesOption(chart, labels, series, width) {
  const [isRanking, isSingle] = [chart.kind === "ranking", series.length === 1];
  /** @type {(value: number) => string} */
  const formatter = chart.values[0].endsWith("_ratio") ? (value) => `${Math.round(value * 100)}%` : compact;
  /** @type {Record<string, unknown>} */
  const names = { type: "category", data: labels, inverse: isRanking, axisTick: { show: false } };
  const amounts = { type: "value", axisLabel: { formatter, hideOverlap: true }, splitLine: { lineStyle: { color: "#edf0f3" } } };
  const longest = labels.reduce((most, label) => Math.max(most, label.length), 0);
  const fitSideBySide = (longest + 1) * LETTER_WIDTH * labels.length < width - 80;
  if (isRanking) names.axisLabel = { interval: 0, width: Math.min(160, width / 3), overflow: "truncate" };
  else if (labels.length <= 12 || chart.caption) names.axisLabel = { interval: 0, rotate: fitSideBySide ? 0 : 60 };
  else if (chart.label_every) names.axisLabel = { interval: chart.label_every - 1, align: "left", hideOverlap: true };
  const amountLabel = {
    show: isSingle && (isRanking || labels.length <= 12),
    position: isRanking ? "right" : "top",
    formatter: (/** @type {{ value: number }} */ { value }) => formatter(value),
  };
  const captionLabel = {
    show: true,
    rotate: 90,
    position: "insideBottom",
    align: "left",
    verticalAlign: "middle",
    formatter: (/** @type {{ data: Point }} */ { data }) => data.caption,
  };
  const look = {
    type: chart.kind === "line" ? "line" : "bar",
    stack: chart.stack ? "all" : undefined,
    barMaxWidth: 48,
    showSymbol: labels.length < 32,
    areaStyle: isSingle ? { opacity: 0.12 } : undefined,
    label: chart.caption ? captionLabel : amountLabel,
    labelLayout: { hideOverlap: !chart.caption },
  };
  return {
    grid: { left: 8, right: 40, top: isSingle ? 24 : 44, bottom: 8, containLabel: true },
    legend: { show: !isSingle, top: 8, left: chart.caption ? 8 : "center", type: "scroll" },
    xAxis: isRanking ? amounts : names,
    yAxis: isRanking ? names : amounts,
    series: series.map((one) => ({ ...one, ...look })),
  };
}

/**
 * Returns a function that draws it, for when the page has its final layout.
 * @param {HTMLElement} section
 * @param {Chart} chart
 * @param {Result} result
 */
function addChart(section, chart, result) {
  let { labels, series } = pivot(chart, result);
  if (chart.kind === "ranking" && labels.length > MOST_BARS) {
    add(section, "p", `The first ${MOST_BARS} of ${labels.length}.`);
    labels = labels.slice(0, MOST_BARS);
    for (const one of series) one.data = one.data.slice(0, MOST_BARS);
  }
  const box = add(add(section, "div", "", "chart"), "div");
  // Where the captions do not fit, the chart scrolls sideways.
  if (chart.caption) box.style.minWidth = `${100 + CAPTION_WIDTH * labels.length * series.length}px`;
  box.style.height = `${Math.max(280, chart.kind === "ranking" ? 60 + 20 * labels.length : 0)}px`;
  const [measure] = chart.values;
  /** @param {unknown} value */
  const valueFormatter = (value) => show(value ?? "0", measure, result.columns[measure]);
  const tooltip = { trigger: "axis", confine: true, valueFormatter };
  return () => {
    const drawing = echarts.init(box, null, { renderer: "svg" });
    const fit = () => {
      drawing.resize();
      drawing.setOption({ animation: false, color: COLORS, tooltip, ...axesOption(chart, labels, series, box.clientWidth) });
    };
    fit();
    addEventListener("resize", fit);
  };
}

element("#missing").hidden = missing.length === 0;
for (const what of missing) add(element("#missing"), "p", what);

for (const { columns, rows } of [results.totals, results.lines].filter(Boolean)) {
  Object.entries(columns).forEach(([name, type], at) => {
    const tile = add(element("#totals"), "div");
    add(tile, "dt", heading(name));
    add(tile, "dd", show(rows[0]?.[at], name, type));
  });
}

/** @type {Chart} */
const REJECTED = { result: "rejected", title: "Rejected lines", about: "Kept in the rejected folder.", kind: "table", label: "", values: [] };
REJECTED.wide = charts.filter((chart) => !chart.wide).length % 2 === 0;
const drawings = [];
for (const chart of [...charts, REJECTED]) {
  const result = results[chart.result];
  const section = add(element("main"), "section", "", chart.wide ? "wide" : "");
  add(section, "h2", chart.title);
  if (chart.about) add(section, "p", chart.about);
  if (!result.rows.length) {
    add(section, "p", "None.");
  } else if (chart.kind === "table") {
    drawTable(section, result);
  } else {
    drawings.push(addChart(section, chart, result));
    const details = add(section, "details");
    add(details, "summary", "Table");
    drawTable(details, result);
  }
}
for (const draw of drawings) draw();
