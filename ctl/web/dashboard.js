// @ts-check
// Draws the report of `tailrace top --json` again every two seconds.
import { bar, chart, count, element, size, span } from "./charts.js";

/** @typedef {Record<string, any>} Report */

const REFRESH_MILLISECONDS = 2000;
const HISTORY_MILLISECONDS = 30000;
const PATIENCE_MILLISECONDS = 15000;
const WEEK = 7 * 86400;
/** The first is drawn from memory, and the others from the targets' history. @type {[string, number][]} */
const RANGES = [["Live", 0], ["Hour", 3600], ["Day", 86400], ["Week", WEEK]];
const STAGES = [["capture", "Capture"], ["capture_transaction", "Transaction"], ["queue", "Queue"], ["apply", "Apply"]];
/** @type {Record<string, string>} */
const TONES = {
  capturing: "good", replicating: "good", publishing: "good", active: "good", up: "good", local: "good",
  loading: "busy", snapshotting: "busy", awaiting: "busy", closing: "busy", starting: "busy", paused: "warn", retrying: "warn",
  hosted: "good", drained: "warn", unconfigured: "warn", remote: "plain", inactive: "plain", forgotten: "plain",
};

/** @type {{overview?: Report, history: Report[], historyTime: number, range: number}} */
const state = { history: [], historyTime: 0, range: 0 };

/** @param {string} id @returns {HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} name @returns {string} */
const toneOf = (name) => TONES[name] ?? "bad";

/** @param {string} name @returns {HTMLElement} */
const badge = (name) => element("span", `badge ${toneOf(name)}`, name);

/** Messages put a command between backticks. @param {string} text @returns {(string | HTMLElement)[]} */
const prose = (text) => text.split(/`(tailrace [^`]*)`/).map((piece, index) => (index % 2 ? element("code", "", piece) : piece));

/** Only if it differs, so that a selection or a scroll position lasts.
 * @param {string} id @param {...HTMLElement} children @returns {void} */
function show(id, ...children) {
  const old = part(id).children;
  if (old.length !== children.length || children.some((child, index) => !child.isEqualNode(old[index])))
    part(id).replaceChildren(...children);
}

/** @param {string} text @param {string} tone @returns {void} */
function showVerdict(text, tone) {
  part("verdict").textContent = text;
  part("verdict").className = `badge ${tone}`;
  document.title = `${text} \u00b7 Tailrace`;
}

/** @param {Report} overview @returns {[string, string]} */
function verdictOf(overview) {
  if (overview.problems.some((/** @type {Report} */ each) => each.kind === "needs_operator"))
    return ["Needs an operator", "bad"];
  if (!overview.healthy) return ["Not healthy", "bad"];
  if (overview.paused.length > 0) return ["Paused", "warn"];
  if (overview.alerts.length > 0) return ["Alerts are firing", "warn"];
  return ["Healthy", "good"];
}

/** @param {Report} overview @returns {HTMLElement[]} */
function troublesOf(overview) {
  /** @type {string[][]} */
  const troubles = [];
  for (const { part: name, kind, message } of overview.problems)
    troubles.push([kind === "retrying" ? "warn" : "bad", name, message + (kind === "retrying" ? " (retrying)" : "")]);
  for (const node of overview.nodes)
    if (node.state === "unreachable" && !node.forgotten) troubles.push(["bad", node.name, "does not answer; check that it is running"]);
  for (const { node, name } of overview.paused)
    troubles.push(["warn", node, `${name} is paused, until \`tailrace resume\``]);
  for (const { name, subject, message } of overview.alerts) troubles.push(["warn", `Alert ${name}`, `${subject}: ${message}`]);
  for (const warning of overview.warnings) troubles.push(["warn", "Warning", warning]);
  if (overview.muted) troubles.push(["plain", "Muted", "No alert is being sent."]);
  return troubles.map(([tone, title, text]) => element("p", `trouble ${tone}`, element("b", "", title), ...prose(text)));
}

/** @param {string} label @param {string} figure @param {string} tone @param {number} share @returns {HTMLElement} */
const gauge = (label, figure, tone, share) =>
  element("div", "gauge", element("p", "", element("span", "faint", label), element("span", "", figure)), bar([[tone, share]]));

/** A queue, or the retained WAL. @param {string} label @param {Report=} store @returns {HTMLElement | undefined} */
function storeGauge(label, store) {
  if (!store) return undefined;
  const share = store.limit ? store.bytes / store.limit : 0;
  const left = store.seconds_until_full ?? Infinity;
  const outlook = store.full ? ", full" : left < WEEK ? `, full in ${span(left)}` : "";
  const tone = share >= 0.8 ? "bad" : left < 3600 ? "warn" : "busy";
  return gauge(label, `${size(store.bytes)}${store.limit ? ` of ${size(store.limit)}` : ""}${outlook}`, tone, share);
}

/** @param {Report} flow @returns {HTMLElement | undefined} */
function progressGauge({ lead, load, state: name, tables }) {
  if (lead) return undefined; // Its tables are counted once, with the flow that leads it.
  if (load && name === "loading") {
    const left = load.seconds_left != null && load.percent < 100 ? `, about ${span(load.seconds_left)} left` : "";
    return gauge("Load", `${load.percent}% of ${size(load.total_bytes)}${left}`, "busy", load.percent / 100);
  }
  const all = tables ? tables.active + tables.loading + tables.failed + tables.inactive : 0;
  return tables && gauge("Tables", `${tables.active} of ${all} active`, tables.failed ? "bad" : "good", tables.active / (all || 1));
}

/** @param {string} name @param {string} role @param {string} condition @param {...(HTMLElement | undefined)} gauges @returns {HTMLElement} */
const nodeBox = (name, role, condition, ...gauges) =>
  element("div", `node ${toneOf(condition)}`,
    element("div", "heading", element("b", "", name), element("small", "", role), badge(condition)), ...gauges);

/** @param {Report} overview @param {Report} flow @returns {HTMLElement} */
function pathOf(overview, flow) {
  const capture = overview.nodes.find((/** @type {Report} */ node) => node.name === flow.source)?.capture;
  const link = overview.links.find((/** @type {Report} */ each) => each.node === flow.source && each.peer === flow.target);
  const sending = capture?.sending.find((/** @type {Report} */ each) => each.subscription === flow.name && each.target === flow.target);
  const condition = sending?.state === "paused" ? "paused" : flow.source === flow.target ? "local" : link?.state ?? "down";
  return element("div", "path",
    nodeBox(flow.source, "source", capture?.state ?? "unreachable",
      storeGauge("Retained WAL", capture?.retained_wal), storeGauge("Send queue", capture?.queue)),
    element("div", `link ${toneOf(condition)}`,
      element("div", "", condition === "local" ? "same process" : `link ${condition}`), element("i", ""),
      element("div", "faint", condition === "up" && `${span(link.round_trip_seconds)} round trip`)),
    nodeBox(flow.target, "target", flow.state === "unknown" ? "unreachable" : flow.state,
      progressGauge(flow), storeGauge("Receive queue", flow.queue)));
}

/** @param {Report} latencies @returns {HTMLElement} */
function stagesOf(latencies) {
  const isIdle = latencies.total == null;
  return element("div", "stages",
    element("h3", "", "Where the time goes"),
    bar(isIdle ? [] : STAGES.map(([name]) => [name, latencies[name] / (latencies.total || 1)])),
    element("div", "legend",
      ...(isIdle ? [] : STAGES).map(([name, label]) => element("span", name, `${label} ${span(latencies[name])}`)),
      element("span", "faint", isIdle ? "Nothing was applied in the last ten seconds" : `End to end ${span(latencies.end_to_end)}`),
      element("span", "faint", `Heartbeat ${span(latencies.heartbeat)}`)));
}

/** The history, in the shape of a flow's series. @param {Report} overview @param {Report} flow @returns {Report} */
function pastOf(overview, flow) {
  const rows = state.history.filter((row) => row.subscription === flow.name && row.node === flow.target);
  return {
    time: rows.map((row) => Date.parse(row.ended_at) / 1000 - overview.time),
    rows_per_second: rows.map((row) => row.rows / row.seconds),
    transactions_per_second: rows.map((row) => row.transactions / row.seconds),
    lag_seconds: rows.map((row) => row.peak_lag_seconds),
    queue_bytes: rows.map((row) => row.peak_queue_bytes),
    ...Object.fromEntries(STAGES.map(([name]) => [name, rows.map((row) => row[`${name}_seconds`])])),
  };
}

/** @param {Report} overview @param {Report} flow @returns {HTMLElement} */
function chartsOf(overview, flow) {
  const series = state.range ? pastOf(overview, flow) : flow.series;
  const length = state.range || 60 * Math.min(5, Math.ceil(-(series.time[0] ?? 0) / 60) || 1);
  /** @param {string[][]} lines */
  const linesOf = (lines) =>
    lines.filter(([name]) => series[name]).map(([name, label, tone]) => ({ label, tone: tone ?? name, values: series[name] }));
  return element("div", "charts",
    chart("Throughput, each second", series.time, length,
      linesOf([["rows_per_second", "Rows", "busy"], ["transactions_per_second", "Transactions", "plain"]]), count),
    chart("Latency", series.time, length, linesOf([...STAGES, ["lag_seconds", "Lag", "bad"]]), span),
    chart("Queue depth", series.time, length,
      linesOf([["send_queue_bytes", "Send", "capture"], ["receive_queue_bytes", "Receive", "apply"], ["queue_bytes", "Peak", "queue"]]), size));
}

/** @param {Report} overview @param {Report} flow @returns {HTMLElement} */
function flowCard(overview, flow) {
  const figures = [[span(flow.lag_seconds), "lag"], [span(flow.recent.latencies.total), "latency"], [count(flow.recent.rows_per_second), "rows/s"]];
  return element("section", "card",
    element("div", "heading",
      element("h2", "", flow.name),
      element("small", "", flow.delay_seconds > 0 && `kept ${span(flow.delay_seconds)} behind`),
      element("div", "figures", ...figures.map(([figure, label]) => element("span", "", element("b", "", figure), element("small", "", label))))),
    pathOf(overview, flow), stagesOf(flow.recent.latencies), chartsOf(overview, flow));
}

/** @param {string[]} headings @param {(string | HTMLElement)[][]} rows @returns {HTMLElement} */
const table = (headings, rows) =>
  element("div", "scroll", element("table", "",
    element("thead", "", element("tr", "", ...headings.map((heading) => element("th", "", heading)))),
    element("tbody", "", ...rows.map((cells) => element("tr", "", ...cells.map((cell, index) => element("td", "", ...(index === cells.length - 1 ? prose(String(cell)) : [cell]))))))));

/** Those that need attention come first. @param {Report} overview @returns {void} */
function showTables(overview) {
  const sought = /** @type {HTMLInputElement} */ (part("search")).value.toLowerCase();
  const order = ["failed", "loading", "inactive", "active"];
  /** @type {string[][]} */
  const rows = [];
  let unlisted = 0;
  for (const { name, target, tables } of overview.subscriptions) {
    const listed = Object.entries(tables?.list ?? {});
    unlisted += tables ? order.reduce((sum, each) => sum + tables[each], 0) - listed.length : 0;
    for (const [label, condition] of listed)
      if (label.toLowerCase().includes(sought)) rows.push([label, condition, `${name} to ${target}`, tables.details[label] ?? ""]);
  }
  rows.sort((one, other) => order.indexOf(one[1]) - order.indexOf(other[1]) || one[0].localeCompare(other[0]));
  show("tables",
    table(["Table", "State", "Subscription", "Detail"], rows.map(([label, condition, ...rest]) => [label, badge(condition), ...rest])),
    element("p", "faint", ...prose(unlisted > 0 ? `And ${unlisted} more, which \`tailrace status --json\` lists.` : rows.length === 0 ? "No table." : "")));
}

/** @param {Report} overview @returns {void} */
function showExceptions({ exceptions, subscriptions }) {
  const open = subscriptions.reduce((/** @type {number} */ sum, /** @type {Report} */ flow) => sum + (flow.open_exceptions ?? 0), 0);
  part("exceptions").hidden = open === 0;
  show("exceptions",
    element("div", "heading", element("h2", "", "Exceptions"),
      element("small", "", ...prose(`${open} open; \`tailrace exceptions\` shows their rows, and retries or dismisses them`))),
    table(["Table", "Change", "State", "Number", "Message"], exceptions.map((/** @type {Report} */ each) =>
      [each.table_name, `${each.operation}, ${each.reason}`, badge(each.state), `${each.id} on ${each.node}`, each.message])));
}

/** @param {Report} overview @returns {void} */
function showPublications({ publications }) {
  part("publications").hidden = publications.length === 0;
  show("publications",
    element("div", "heading", element("h2", "", "Publications")),
    table(["Name", "State", "Events", "Queue", "Lag", "Sink"], publications.map((/** @type {Report} */ each) =>
      [`${each.name} on ${each.node}`, badge(each.state), count(each.events), size(each.queue?.bytes), span(each.lag_seconds), each.sink])));
}

/** @param {Report} overview @returns {void} */
function showQueues({ queues }) {
  const shown = queues.filter((/** @type {Report} */ each) =>
    each.waiting + each.held + each.outbound > 0 || (each.state !== "remote" && !each.for_dead_letters));
  part("queues").hidden = shown.length === 0;
  show("queues",
    element("div", "heading", element("h2", "", "Application queues")),
    table(["Name", "State", "Waiting", "Held", "Consumers", "Outbound"], shown.map((/** @type {Report} */ each) =>
      [`${each.name} on ${each.node}`, badge(each.state), count(each.waiting), count(each.held), count(each.consumers), count(each.outbound)])));
}

/** @returns {void} */
function draw() {
  const overview = state.overview;
  if (!overview) return;
  part("cluster").textContent = overview.cluster;
  show("troubles", ...troublesOf(overview));
  show("flows", ...overview.subscriptions.map((/** @type {Report} */ flow) => flowCard(overview, flow)));
  showPublications(overview);
  showQueues(overview);
  showExceptions(overview);
  showTables(overview);
}

/** The page's own address may hold a password, which fetch refuses. @param {string} path @returns {Promise<Report>} */
async function ask(path) {
  const address = new URL(path, location.origin + location.pathname);
  return (await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) })).json();
}

/** @returns {Promise<void>} */
async function refreshHistory() {
  state.historyTime = Date.now();
  state.history = (await ask(`api/history?since=${state.range}s&limit=200`).catch(() => ({ history: [] }))).history ?? [];
  draw();
}

/** Old figures are never passed off as live. @returns {Promise<void>} */
async function refresh() {
  const overview = await ask("api/top").catch(() => undefined);
  setTimeout(refresh, REFRESH_MILLISECONDS);
  document.body.classList.toggle("stale", !overview?.ok);
  if (!overview?.ok) return showVerdict("No answer from the node", "bad");
  state.overview = overview;
  showVerdict(...verdictOf(overview));
  draw();
  if (state.range && Date.now() - state.historyTime > HISTORY_MILLISECONDS) await refreshHistory();
}

/** @returns {void} */
function showRanges() {
  part("ranges").replaceChildren(...RANGES.map(([label, range]) => {
    const button = element("button", "", label);
    button.setAttribute("aria-pressed", String(range === state.range));
    button.addEventListener("click", () => {
      state.range = range;
      showRanges();
      if (range) refreshHistory();
      else draw();
    });
    return button;
  }));
}

part("search").addEventListener("input", draw);
showRanges();
refresh();
