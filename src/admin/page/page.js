// Draws /status and /history. Whatever comes from the agent is added as text, never as markup.
"use strict";

const REFRESH_MS = 2000;
const ANSWER_WITHIN_MS = 4000;
const PLOT_SECONDS = 300;
const OBJECTS_SHOWN = 6;
const ERRORS_SHOWN = 20;
const SENDERS_SHOWN = 500;
const NEARLY_FULL = 0.8;
/** More lines than this cannot be told apart in one plot, so each then gets a plot of its own. */
const LINES_IN_ONE_PLOT = 6;

/** @typedef {Node | string | false} Child What is false is left out. */
/** @typedef {Part & Partial<Source> & { label: string }} LabelledPart */
/** @typedef {[tone: string, what: string, why: string]} Alarm */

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

/**
 * Redrawing would take away a name that someone is about to copy, so such a section says that it is paused.
 * @param {string} id
 */
function isPaused(id) {
  const section = byId(id);
  const hasSelection = selectedTextIn(section).trim() !== "";
  section.classList.toggle("paused", hasSelection);
  return hasSelection;
}

/**
 * A selection can touch a section and hold none of its text, as after a triple click on the line above.
 * @param {HTMLElement} section
 */
function selectedTextIn(section) {
  const selection = getSelection();
  if (!selection?.rangeCount || !selection.getRangeAt(0).intersectsNode(section)) return "";
  const range = selection.getRangeAt(0).cloneRange();
  if (!section.contains(range.startContainer)) range.setStart(section, 0);
  if (!section.contains(range.endContainer)) range.setEnd(section, section.childNodes.length);
  return range.toString();
}

/**
 * Replaces a section's content, and leaves each of its lists scrolled as far as it was.
 * @param {string} id
 * @param {...Node} children
 */
function redraw(id, ...children) {
  const lists = () => [...byId(id).querySelectorAll("ul")];
  const offsets = lists().map((list) => list.scrollTop);
  byId(id).replaceChildren(...children);
  lists().forEach((list, index) => (list.scrollTop = offsets[index] ?? 0));
}

/**
 * A failing sink may still take events in, but that would read as if it delivered them.
 * @param {Flow} part
 */
const rateOf = (part) => (part.troubles.length ? part.events_per_second : part.intake_per_second);

/** @type {(flow: Flow) => number} */
const rejectedEvents = (flow) => Object.values(flow.rejected).reduce((sum, events) => sum + events, 0);

// The flow

/**
 * @param {Part} part
 * @param {string} figure
 * @param {string} unit
 * @param {Child[]} middle
 * @param {Child[]} facts
 */
function card(part, figure, unit, middle, facts) {
  const top = html("div", "top", html("h3", "", part.name), html("span", "figure", figure, html("span", "quiet", unit)));
  const shown = facts.filter(Boolean).map((fact) => (fact instanceof Node ? fact : html("span", "", fact)));
  const notices = part.notices.map((notice) => html("p", "small warn", notice));
  return html("article", part.troubles.length ? "card failing" : "card", top, ...middle, html("div", "facts", ...shown), ...notices);
}

/**
 * @param {Flow} part
 * @param {string} wiring
 * @param {Child[]} facts
 */
function flowCard(part, wiring, facts) {
  const where = Object.assign(html("p", "where quiet", part.description), { title: part.description });
  const rejected = Object.entries(part.rejected).map(([reason, events]) =>
    `${whole(events)} rejected (${reason})`);
  const counters = Object.values(part.plugin_counters).flatMap((own) => Object.entries(own))
    .map(([name, value]) => Number(value) > 0 && !/^St(art|op)Time$/.test(name) && `${name} ${whole(Number(value))}`);
  return card(part, compact(rateOf(part)), " events/s", [where, html("p", "quiet", wiring)], [...facts, ...rejected, ...counters]);
}

/** @param {Source} source */
function sourceCard(source) {
  const channels = source.channels.map((name) => (source.optional_channels.includes(name) ? `${name} (optional)` : name));

  return flowCard(source, `to ${channels.join(", ")}`, [
    `${whole(source.events)} read`,
    source.filtered > 0 && `${whole(source.filtered)} filtered`,
    source.files > 0 && count(source.files, "file"),
    source.files_waiting > 0 && `${count(source.files_waiting, "file")} waiting`,
    source.files_followed > 0 && `follows ${count(source.files_followed, "file")}`,
    source.unread_bytes > 0 && `${size(source.unread_bytes)} unread`,
    source.senders.length > 0 && count(source.senders.length, "sender"),
    source.lag_events > 0 && `lag ${whole(source.lag_events)}`,
    source.waits_for.length > 0 && html("span", "warn", `waits for room in ${source.waits_for.join(", ")}`),
    source.lost_bytes > 0 && html("span", "bad", `${size(source.lost_bytes)} lost`),
    source.files_unresolved > 0 && html("span", "bad", count(source.files_unresolved, "failed file")),
  ]);
}

/** @type {Record<Member["state"], [tone: string, words: string]>} */
const MEMBER_STATES = { in_use: ["good", "in use"], standby: ["quiet", "standing by"], failing: ["bad", "failing"] };

/** @param {Sink} sink */
function sinkCard(sink) {
  const group = sink.group ? `, as a member of ${sink.group}` : "";
  const drawn = flowCard(sink, `from ${sink.channel}${group}`, [
    `${whole(Math.max(0, sink.events - rejectedEvents(sink)))} published`,
    sink.objects > 0 && count(sink.objects, "object"),
    sink.lag_events > 0 ? `lag ${whole(sink.lag_events)} (${span(sink.lag_seconds)})` : "no lag",
    sink.unreplayed.events > 0 && html("span", "warn", `${whole(sink.unreplayed.events)} to replay`),
    sink.late_events > 0 && html("span", "warn", `${whole(sink.late_events)} late`),
    ...Object.entries(sink.dropped_keys)
      .sort(([, first], [, second]) => second - first)
      .slice(0, 3)
      .map(([key, values]) => `no column for ${key} (${whole(values)})`),
    sink.new_columns.length > 0 && count(sink.new_columns.length, "new column"),
    ...sink.rest_keys.slice(0, 3).map(({ key, values }) => `${key} in _rest (${whole(values)})`),
    sink.possible_repeats > 0 && html("span", "warn", count(sink.possible_repeats, "possible repeat")),
  ]);
  for (const { name, state } of sink.members) {
    const [tone, words] = MEMBER_STATES[state];
    drawn.append(html("p", "small", `${name}: `, html("span", tone, words)));
  }
  const [last] = sink.recent_objects;
  if (last) drawn.append(html("p", "quiet", `last: ${last.url}`));
  return drawn;
}

/**
 * A channel takes no more while its figure is still under 100%, as it keeps room for two segments.
 * @param {Channel} channel
 * @param {Source[]} sources
 */
function channelCard(channel, sources) {
  const share = channel.full ? 1 : Math.min(1, channel.bytes / channel.capacity_bytes);
  const color = share < NEARLY_FULL ? "var(--flow)" : "var(--bad)";
  const gauge = html("div", "gauge", styled(html("div", ""), { width: `${100 * share}%`, color }));
  const isWaitedFor = sources.some((source) => source.waits_for.includes(channel.name));
  const [figure, unit] = channel.full ? ["Full", ""] : [`${Math.round(100 * share)}%`, " full"];
  return card(channel, figure, unit, [gauge], [
    isWaitedFor && html("span", "bad", "Full; the source waits"),
    `${size(channel.bytes)} of ${size(channel.capacity_bytes)}`,
    channel.dropped > 0 && html("span", "bad", `${whole(channel.dropped)} dropped`),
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
  const channelCards = channels.map((channel) => channelCard(channel, sources));
  const sinkCards = sinks.map(sinkCard);
  byId("sources").replaceChildren(...sourceCards);
  byId("channels").replaceChildren(...channelCards);
  byId("sinks").replaceChildren(...sinkCards);
  const intoBuffers = sinks.flatMap((member) => {
    const group = sinks.findIndex((sink) => sink.name === member.group);
    return group < 0 ? [] : [link(flowState(member), sinkCards[group], channelCards[place(member.channel)])];
  });
  byId("links").replaceChildren(
    ...sources.flatMap((source, index) => source.channels.map((name) =>
      link(channels[place(name)].full ? "blocked" : flowState(source), sourceCards[index], channelCards[place(name)]))),
    ...sinks.map((sink, index) => link(flowState(sink), channelCards[place(sink.channel)], sinkCards[index])),
    ...intoBuffers,
  );
}

/** @type {(part: Flow) => string} */
const flowState = (part) => (part.troubles.length ? "blocked" : part.intake_per_second > 0 ? "moving" : "");

/**
 * A group's link to a member's buffer runs leftwards, and above the links that run to the right.
 * @param {string} state
 * @param {HTMLElement} from
 * @param {HTMLElement} to
 */
function link(state, from, to) {
  const way = to.offsetLeft > from.offsetLeft ? 1 : -1;
  const [x0, x1] = way > 0 ? [from.offsetLeft + from.offsetWidth, to.offsetLeft - 1] : [from.offsetLeft, to.offsetLeft + to.offsetWidth + 1];
  const [y0, y1] = [from, to].map((card) => card.offsetTop + card.offsetHeight * (way > 0 ? 0.5 : 0.25));
  const [neck, barb] = [x1 - 8 * way, 6 * way];
  const bend = (x0 + neck) / 2;
  const arrow = `H${x1} m${-barb} -5 l${barb} 5 l${-barb} 5`;
  return svg("path", { class: state, d: `M${x0} ${y0} C${bend} ${y0} ${bend} ${y1} ${neck} ${y1} ${arrow}` });
}

// The plots

/**
 * Gives each line a hue of its own. Neighbours also differ in lightness.
 * @param {Series[]} history
 */
const withColours = (history) => history.map((line) => {
  const peers = history.filter(({ role }) => role === line.role);
  const index = peers.indexOf(line);
  const hue = (line.role === "sink" ? 165 : 260) + (360 * index) / peers.length;
  return { ...line, color: `oklch(var(--lightness-${index % 2}) 0.15 ${hue % 360})` };
});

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
  if (isPaused(id)) return;
  if (series.length > LINES_IN_ONE_PLOT) {
    const about = html("p", "quiet", "The last five minutes. Each line has its own scale, and ends in the present value.");
    redraw(id, about, html("ul", "", ...series.map((line) => smallPlot(line, field))));
    return;
  }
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
  // The sources' dashed lines are drawn last, since a sink that keeps up would hide them.
  const lines = [...series].reverse().map(({ role, points, color }) =>
    styled(svg("polyline", { class: role, points: points.map((point) => `${x(point[0])},${y(point[field])}`).join(" ") }), { color }));
  const keys = series.map(({ role, name, color }) => html("span", "", styled(html("i", role), { color }), `${role} ${name}`));
  const plot = svg("svg", { role: "img", "aria-label": `The ${id} over five minutes` }, ...levels, ...times, ...lines);
  byId(id).replaceChildren(plot, html("div", "legend", ...keys));
}

/**
 * Makes a row with one part's name, its line and its present value.
 * @param {Series & { color: string }} series
 * @param {1 | 2} field
 */
function smallPlot({ role, name, color, points }, field) {
  const highest = Math.max(1, ...points.map((point) => point[field]));
  const corners = points.map((point) => `${Math.max(0, PLOT_SECONDS - point[0])},${1 - point[field] / highest}`);
  const line = styled(svg("polyline", { points: corners.join(" ") }), { color });
  const plot = svg("svg", { viewBox: `0 0 ${PLOT_SECONDS} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, line);
  const label = html("p", "", styled(html("i", role), { color }), `${role} ${name}`);
  return html("li", "", label, plot, html("b", "", compact(points[0]?.[field] ?? 0)));
}

// The rejected events

/** @param {RejectedOrigin} origin */
function originRow({ reason, host, source, file, events, line, detail }) {
  let from = `${host}:${file}`;
  if (!host) from = "files that are not listed";
  else if (!file) from = source ? `source ${source} of ${host}` : `other files of ${host}`;
  const example = [line === null ? "" : `such as line ${line}`, detail].filter(Boolean).join(": ");
  const why = [reason || "other reasons", example].filter(Boolean).join(" · ");
  return html("li", "", html("p", "", html("b", "", whole(events)), ` from ${from}`), html("p", "quiet", why));
}

/** @param {Sink} sink */
function unreplayedOf({ name, unreplayed: { events, unstored_events, locations, advice, command, reasons, origins } }) {
  const later = unstored_events > 0 && html("span", "quiet", ` (${whole(unstored_events)} will be stored at the next roll or replay)`);
  const totals = Object.entries(reasons).map(([reason, sum]) => `${whole(sum)} ${reason}`);
  // Each word is a box of its own, so that no line breaks at the dashes of an option.
  const words = command.split(" ").flatMap((word) => [" ", html("span", "", word)]).slice(1);
  return html("article", "",
    html("h3", "", `${count(events, "event")} in sink ${name}`),
    html("p", "small", `Rejected as: ${totals.join(", ")}`),
    html("p", "small", `Kept in ${locations.join(" and ")}`, later),
    html("p", "small", `${advice}:`),
    html("p", "command", ...words),
    html("ul", "", ...origins.map(originRow)));
}

/** @param {Status} status */
function drawUnreplayed({ sinks }) {
  const keepers = sinks.filter((sink) => sink.unreplayed.events > 0);
  byId("rejections").hidden = keepers.length === 0;
  // The command is likely to be still selected when the replay that it has started ends.
  if (keepers.length === 0 || !isPaused("unreplayed")) redraw("unreplayed", ...keepers.map(unreplayedOf));
}

// The lists

/**
 * @param {string} id
 * @param {Child[][]} entries Each has a line about it, and then its text.
 * @param {string} none What to say if there are no entries.
 */
function drawList(id, entries, none) {
  if (isPaused(id)) return;
  const items = entries.map(([about, ...text]) => html("li", "", html("p", "quiet", about), html("p", "", ...text)));
  redraw(id, items.length ? html("ul", "", ...items) : html("p", "quiet", none));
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
  /** @type {(at_ms: number, ...more: string[]) => Node} */
  const about = (at_ms, ...more) => Object.assign(
    html("span", "", [`${span((status.now_ms - at_ms) / 1000)} ago`, ...more].join(" · ")), { title: new Date(at_ms).toString() });

  const objects = newest(status.sinks.flatMap((sink) => sink.recent_objects), OBJECTS_SHOWN);
  drawList("objects", objects.map(({ at_ms, events, bytes, url }) => [about(at_ms, count(events, "event"), size(bytes)), url]),
    "Nothing has been published since the start.");

  const errors = parts.flatMap(({ recent_errors, label }) => recent_errors.map((error) => ({ ...error, label })));
  const rejections = parts.flatMap(({ recent_rejections = [], label }) => recent_rejections.map(({ at_ms, reason, origin, detail }) =>
    ({ at_ms, label: `${label} · rejected as ${reason}`, message: [origin, detail].filter(Boolean).join(": "), times: 1 })));
  const problems = [errors, rejections].flatMap((entries) => newest(entries, ERRORS_SHOWN)).map(({ at_ms, label, message, times }) =>
    [about(at_ms, label), message, times > 1 && html("span", "quiet", ` (${whole(times)} times)`)]);
  const files = parts.flatMap(({ label, failed_files = [], files_set_aside = 0 }) => {
    const unlisted = files_set_aside - failed_files.length;
    const names = unlisted > 0 ? [...failed_files, `${whole(unlisted)} more`] : failed_files;
    return names.length ? [[`${label} · failed files`, ...names.map((name) => html("span", "file", name))]] : [];
  });
  drawList("errors", [...files, ...problems], "None.");
}

/**
 * The silent senders come first, and then those that lag most.
 * @param {Status} status
 */
function drawSenders({ sources, now_ms }) {
  const senders = sources.flatMap((source) => source.senders.map((sender) => ({ ...sender, source: source.name })));
  senders.sort((a, b) => Number(b.silent) - Number(a.silent) || b.lag_events - a.lag_events);
  byId("fleet").hidden = senders.length === 0;
  const entries = senders.slice(0, SENDERS_SHOWN).map((sender) => [
    `${sender.address} · to ${sender.source} · heard ${span((now_ms - sender.last_contact_ms) / 1000)} ago`,
    html("b", "", sender.name),
    " ",
    senderState(sender),
  ]);
  const unlisted = senders.length - entries.length;
  drawList("senders", unlisted > 0 ? [...entries, ["/status lists them all", `${whole(unlisted)} more`]] : entries, "");
}

/** @param {Sender} sender */
function senderState({ connected, silent, events_per_second, lag_events, lag_seconds }) {
  if (silent) return html("b", "bad", `${connected ? "silent" : "not connected"}, lag unknown`);
  const lag = lag_events > 0 ? `lag ${whole(lag_events)} (${span(lag_seconds)})` : "no lag";
  return `${compact(events_per_second)} events/s, ${lag}`;
}

// The whole

/**
 * Lists every failure, and then all else that needs an operator.
 * @param {Status} status
 * @param {LabelledPart[]} parts
 * @returns {Alarm[]}
 */
function alarmsOf({ concerns }, parts) {
  /** @type {Alarm[]} */
  const alarms = [];
  for (const { label, troubles } of parts) for (const cause of troubles) alarms.push(["bad", label, cause]);
  for (const { part, text } of concerns) alarms.push(["warn", part, text]);
  return alarms;
}

/**
 * @param {Status} status
 * @returns {[word: string, tone: string]}
 */
function healthOf({ healthy, sources, attention }) {
  if (!healthy) return ["Failing", "bad"];
  if (sources.some((source) => source.waits_for.length > 0)) return ["Waiting", "warn"];
  return attention ? ["Needs attention", "warn"] : ["Healthy", "good"];
}

/**
 * The top of the page is never paused. What has not changed is left alone, so that it can be selected.
 * @param {string} word
 * @param {string} tone
 * @param {string} attention
 * @param {Alarm[]} alarms
 */
function drawHealth(word, tone, attention, alarms) {
  const [pill, list] = [byId("health"), byId("alarms")];
  if (pill.textContent !== word) Object.assign(pill, { textContent: word, className: `pill ${tone}` });
  if (byId("attention").textContent !== attention) byId("attention").textContent = attention;
  const wanted = alarms.map(([tone, what, why]) => html("p", `alarm ${tone}`, html("b", "", `${what}: `), why));
  for (const shown of [...list.children]) if (!wanted.some((alarm) => alarm.isEqualNode(shown))) shown.remove();
  wanted.forEach((alarm, index) => {
    const shown = list.children[index] ?? null;
    if (!alarm.isEqualNode(shown)) list.insertBefore(alarm, shown);
  });
  [...list.children].slice(alarms.length).forEach((over) => over.remove());
  document.title = `${word} · Spoolway ${byId("host").textContent}`;
}

/**
 * The agent's last answer, and when it came.
 * @type {{ status: Status, history: Series[], at: Date } | undefined}
 */
let latest;
/** Why the last request failed, if it did. */
let failure = "";

/** The one way to the screen, so that nothing can show an old answer as a live one. */
function draw() {
  // A tab that was asleep has an old answer and no failure.
  const isOld = !latest || Date.now() - latest.at.getTime() > REFRESH_MS + ANSWER_WITHIN_MS;
  const isStale = Boolean(failure) || isOld;
  document.body.classList.toggle("stale", isStale);
  if (isStale) {
    const since = latest ? `No answer since ${latest.at.toLocaleString()}` : "No answer yet";
    const why = [failure && `${failure}.`, latest && "Below is the last that the agent said."].filter(Boolean).join(" ");
    drawHealth("Unreachable", "bad", "", [["bad", since, why]]);
  }
  if (!latest) return;
  const { status, history } = latest;
  const byRole = { source: status.sources, channel: status.channels, sink: status.sinks };
  const parts = Object.entries(byRole).flatMap(([role, members]) =>
    members.map((part) => ({ ...part, label: `${role} ${part.name}` })));
  if (byId("host").textContent !== status.host) byId("host").textContent = status.host;
  byId("process").textContent = `version ${status.version} · up ${span((status.now_ms - status.started_ms) / 1000)}`;
  if (!isStale) drawHealth(...healthOf(status), status.attention, alarmsOf(status, parts));
  drawUnreplayed(status);
  drawLists(status, parts);
  drawSenders(status);
  if (!isPaused("flow")) drawFlow(status);
  const series = withColours(history);
  drawPlot("rate", series, 1);
  drawPlot("lag", series.filter((line) => line.role === "sink"), 2);
}

/** @param {string} path */
async function get(path) {
  const reply = await fetch(path, { cache: "no-store", signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply.json();
}

async function refresh() {
  try {
    const [status, history] = await Promise.all([get("status"), get("history")]);
    // A proxy may answer in the agent's place.
    if (typeof status?.healthy !== "boolean") throw new Error("The answer is not the agent's");
    [latest, failure] = [{ status, history, at: new Date() }, ""];
  } catch (error) {
    failure = /** @type {Error} */ (error).message;
  }
  setTimeout(refresh, REFRESH_MS);
  draw();
}

addEventListener("resize", () => latest && draw());
document.addEventListener("visibilitychange", () => latest && draw());
refresh();
