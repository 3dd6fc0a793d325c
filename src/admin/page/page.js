// Draws /status and /history. Whatever comes from the agent is added as text, never as markup.
"use strict";

const REFRESH_MS = 2000;
const PLOT_SECONDS = 300;
const OBJECTS_SHOWN = 6;
const ERRORS_SHOWN = 20;
const COLOURS = 6;
const NEARLY_FULL = 0.8;

/** @typedef {Node | string | false} Child What is false is left out. */
/** @typedef {Part & { label: string, failed_files?: string[] }} LabelledPart */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const whole = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
/** @type {(number: number, noun: string) => string} */
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {string} tag
 * @param {string} className
 * @param {...Child} children
 */
function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== false));
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {Partial<CSSStyleDeclaration>} style
 */
function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** @param {number} bytes */
function size(bytes) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** step).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

/** @param {number} seconds */
function span(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [length, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}

// The flow

/**
 * @param {Part} part
 * @param {string} figure
 * @param {string} unit
 * @param {Node} middle
 * @param {Child[]} facts
 */
function card(part, figure, unit, middle, facts) {
  const top = html("div", "top", html("h3", "", part.name), html("span", "figure", figure, html("span", "quiet", unit)));
  const shown = facts.filter(Boolean).map((fact) => (fact instanceof Node ? fact : html("span", "", fact)));
  return html("article", part.troubles.length ? "card failing" : "card", top, middle, html("div", "facts", ...shown));
}

/**
 * @param {Flow} part
 * @param {Child[]} facts
 */
function flowCard(part, facts) {
  const where = Object.assign(html("p", "where quiet", part.description), { title: part.description });
  const rejected = Object.entries(part.rejected).map(([reason, events]) =>
    html("span", "warn", `${whole(events)} rejected (${reason})`));
  return card(part, compact(part.events_per_second), " events/s", where, [...facts, ...rejected]);
}

/** @param {Source} source */
const sourceCard = (source) => flowCard(source, [
  `${whole(source.events)} read`,
  source.files > 0 && count(source.files, "file"),
  source.files_waiting > 0 && `${count(source.files_waiting, "file")} waiting`,
  source.files_set_aside > 0 && html("span", "bad", count(source.files_set_aside, "failed file")),
]);

/** @param {Sink} sink */
const sinkCard = (sink) => flowCard(sink, [
  `${whole(sink.events)} published`,
  sink.objects > 0 && count(sink.objects, "object"),
  sink.lag_events > 0 ? `lag ${whole(sink.lag_events)} (${span(sink.lag_seconds)})` : "no lag",
]);

/** @param {Channel} channel */
function channelCard(channel) {
  const share = Math.min(1, channel.bytes / channel.capacity_bytes);
  const color = share < NEARLY_FULL ? "var(--flow)" : "var(--bad)";
  const gauge = html("div", "gauge", styled(html("div", ""), { width: `${100 * share}%`, color }));
  return card(channel, `${Math.round(100 * share)}%`, " full", gauge, [
    `${size(channel.bytes)} of ${size(channel.capacity_bytes)}`,
    channel.damage > 0 && html("span", "bad", `damage in ${count(channel.damage, "place")}`),
  ]);
}

/** @param {Status} status */
function drawFlow({ sources, channels, sinks }) {
  /** @param {string} name */
  const place = (name) => channels.findIndex((channel) => channel.name === name);
  // In the order of their channels, so that few links cross.
  sources.sort((a, b) => place(a.channels[0]) - place(b.channels[0]));
  sinks.sort((a, b) => place(a.channel) - place(b.channel));
  const sourceCards = sources.map(sourceCard);
  const channelCards = channels.map(channelCard);
  const sinkCards = sinks.map(sinkCard);
  byId("sources").replaceChildren(...sourceCards);
  byId("channels").replaceChildren(...channelCards);
  byId("sinks").replaceChildren(...sinkCards);
  byId("links").replaceChildren(
    ...sources.flatMap((source, index) =>
      source.channels.map((name) => link(source, sourceCards[index], channelCards[place(name)]))),
    ...sinks.map((sink, index) => link(sink, channelCards[place(sink.channel)], sinkCards[index])),
  );
}

/**
 * @param {Flow} part
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 */
function link(part, from, to) {
  const [x0, x1] = [from.offsetLeft + from.offsetWidth, to.offsetLeft - 1];
  const [y0, y1] = [from, to].map((card) => card.offsetTop + card.offsetHeight / 2);
  const bend = (x0 + x1 - 8) / 2;
  const state = part.troubles.length ? "blocked" : part.events_per_second > 0 ? "moving" : "";
  return svg("path", { class: state, d: `M${x0} ${y0} C${bend} ${y0} ${bend} ${y1} ${x1 - 8} ${y1} H${x1} m-6 -5 l6 5 l-6 5` });
}

// The plots

/** @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 4, 6, 8].map((factor) => factor * power).find((top) => top >= value) ?? 10 * power;
}

/**
 * @param {string} id
 * @param {(Series & { color: string })[]} series
 * @param {1 | 2} field Which value of a point to draw: the rate or the lag.
 */
function drawPlot(id, series, field) {
  const [left, right, top, bottom] = [42, byId(id).clientWidth - 4, 8, 148];
  const highest = roundUp(series.flatMap((line) => line.points).reduce((most, point) => Math.max(most, point[field]), 0));
  /** @param {number} ago */
  const x = (ago) => right - (Math.min(ago, PLOT_SECONDS) / PLOT_SECONDS) * (right - left);
  /** @param {number} value */
  const y = (value) => bottom - (value / highest) * (bottom - top);
  const levels = [0, highest / 2, highest].flatMap((value) => [
    svg("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, compact(value)),
  ]);
  const times = [0, 1, 2, 3, 4, 5].map((minutes) =>
    svg("text", { x: x(60 * minutes), y: bottom + 17, "text-anchor": minutes ? "middle" : "end" }, minutes ? `−${minutes} min` : "now"));
  const lines = series.map(({ role, points, color }) =>
    styled(svg("polyline", { class: role, points: points.map((point) => `${x(point[0])},${y(point[field])}`).join(" ") }), { color }));
  const keys = series.map(({ role, name, color }) => html("span", "", styled(html("i", role), { color }), `${role} ${name}`));
  const plot = svg("svg", { role: "img", "aria-label": `The ${id} over five minutes` }, ...levels, ...times, ...lines);
  byId(id).replaceChildren(plot, html("div", "legend", ...keys));
}

// The lists

/**
 * @param {string} id
 * @param {HTMLElement[][]} rows
 * @param {string} none What to say if there are no rows.
 */
function drawTable(id, rows, none) {
  byId(id).replaceChildren(rows.length ? html("table", "", ...rows.map((cells) => html("tr", "", ...cells))) : html("p", "quiet", none));
}

/**
 * @template {{ at_ms: number }} Entry
 * @param {Entry[]} entries
 * @param {number} most
 */
function newest(entries, most) {
  return entries.sort((a, b) => b.at_ms - a.at_ms).slice(0, most);
}

/**
 * @param {Status} status
 * @param {LabelledPart[]} parts
 */
function drawLists(status, parts) {
  const objects = status.sinks.flatMap((sink) => sink.recent_objects);
  const recentErrors = parts.flatMap((part) => part.recent_errors.map((error) => ({ ...error, part })));
  /** @param {{ at_ms: number }} entry */
  const ago = ({ at_ms }) =>
    Object.assign(html("td", "quiet", `${span((status.now_ms - at_ms) / 1000)} ago`), { title: new Date(at_ms).toString() });
  drawTable("objects", newest(objects, OBJECTS_SHOWN).map((object) => [
    ago(object), html("td", "text", object.url),
    html("td", "number", count(object.events, "event")), html("td", "number quiet", size(object.bytes)),
  ]), "Nothing has been published since the start.");
  const errors = newest(recentErrors, ERRORS_SHOWN).map((error) => [
    ago(error), html("td", "", error.part.label),
    html("td", "text", error.message, error.times > 1 && html("span", "quiet", ` (${whole(error.times)} times)`)),
  ]);
  const files = parts.flatMap((part) => (part.failed_files ?? []).map((path) =>
    [html("td", "bad", "failed file"), html("td", "", part.label), html("td", "text", path)]));
  drawTable("errors", [...errors, ...files], "None.");
}

// The whole

/**
 * @param {string} word
 * @param {string} tone
 * @param {string[][]} alarms What is wrong, and why.
 */
function drawHealth(word, tone, alarms) {
  Object.assign(byId("health"), { textContent: word, className: `pill ${tone}` });
  byId("alarms").replaceChildren(...alarms.map(([what, why]) => html("p", "alarm", html("b", "", `${what}: `), why)));
  document.title = `${word} · Spoolway ${byId("host").textContent}`;
}

/**
 * @param {Status} status
 * @param {Series[]} history
 */
function draw(status, history) {
  const byRole = { source: status.sources, channel: status.channels, sink: status.sinks };
  const parts = Object.entries(byRole).flatMap(([role, members]) =>
    members.map((part) => ({ ...part, label: `${role} ${part.name}` })));
  const alarms = parts.flatMap((part) => part.troubles.map((cause) => [part.label, cause]));
  if (status.reloads.last_error) alarms.push(["Reload refused; the old config is running", status.reloads.last_error]);
  byId("host").textContent = status.host;
  byId("process").textContent = `version ${status.version} · up ${span((status.now_ms - status.started_ms) / 1000)}`;
  const [word, tone] = status.healthy ? ["Healthy", "good"] : ["Failing", "bad"];
  drawHealth(word, tone, alarms);
  drawLists(status, parts);
  drawFlow(status);
  const series = history.map((line, index) => ({ ...line, color: `var(--c${index % COLOURS})` }));
  drawPlot("rate", series, 1);
  drawPlot("lag", series.filter((line) => line.role === "sink"), 2);
}

/** @param {string} path */
async function get(path) {
  const reply = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(5 * REFRESH_MS) });
  return reply.json();
}

async function refresh() {
  const facts = await Promise.all([get("status"), get("history")]).catch(() => null);
  setTimeout(refresh, REFRESH_MS);
  document.body.classList.toggle("stale", !facts);
  if (!facts) return drawHealth("Unreachable", "warn", [["The agent does not answer", "this is the last that it said."]]);
  window.onresize = () => draw(...facts);
  // Redrawing would take away a name that someone is about to copy.
  if (getSelection()?.isCollapsed ?? true) draw(...facts);
}

refresh();
