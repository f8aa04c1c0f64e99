// The cluster: its health, its nodes, and where each copy of each shard is.

import { get } from "../lib/api.js";
import { div, fragment, h, span } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { badge, empty, notice } from "../ui/feedback.js";
import { card, facts, heading, meter } from "../ui/layout.js";
import { region } from "../ui/region.js";
import { table } from "../ui/table.js";

/** @import { Column } from "../lib/series.js" */
/** @import { Tone } from "../ui/feedback.js" */
/** @typedef {{ index: string, shard: string, prirep: string, state: string, docs: string | null, store: string | null, node: string | null, ur: string | null }} Copy */

/** @type {Record<string, Tone>} */
const TONES = { green: "good", yellow: "warn", red: "bad", STARTED: "good", UNASSIGNED: "bad" };
const UNASSIGNED = "(unassigned)";

/** @type {import("../ui/shell.js").Page} */
export const cluster = {
  name: "cluster",
  title: "Cluster",
  // The parts need different rights, so each fails by itself.
  render: async ({ signal }) =>
    fragment(
      heading("Cluster"),
      card("Health", [], region(signal, health).keepFresh()),
      card("Nodes", [], region(signal, nodes).keepFresh()),
      card("Shards", [shardKey()], region(signal, placement).keepFresh()),
    ),
};

/** @param {AbortSignal} signal */
async function health(signal) {
  const it = await get("/_cluster/health", signal);
  const figures = facts({
    Status: badge(TONES[it.status], it.status),
    Nodes: format.number(it.number_of_nodes),
    Primaries: format.number(it.active_primary_shards),
    "Active copies": format.number(it.active_shards),
    Moving: format.number(it.relocating_shards),
    Starting: format.number(it.initializing_shards),
    Unassigned: format.number(it.unassigned_shards),
  });
  return fragment(
    div("totals", figures),
    it.reasons && notice(TONES[it.status], `Why it is ${it.status}`, ...it.reasons),
  );
}

/** @param {AbortSignal} signal */
async function nodes(signal) {
  const columns = "name,rs,cm,zone,draining,etcd,ip,http,build,uptime,cpu,hc,hm,du,dt,error";
  /** @type {Record<string, string | null>[]} */
  const members = await get(`/_cat/nodes?format=json&bytes=b&time=ms&s=name&h=${columns}`, signal);
  /** @param {[string, string]} use */
  const show = ([used, total]) => {
    const share = Number(used) / Number(total);
    return meter(share, `${Math.round(share * 100)}% of ${format.bytes(Number(total))}`);
  };
  /** @param {Record<string, string | null>} node */
  const state = ({ error, cm, draining, etcd }) =>
    div(
      "row",
      badge(error ? "bad" : "good", error ? "silent" : "up"),
      cm === "*" && badge("plain", "controller"),
      draining === "true" && badge("warn", "draining"),
      etcd === "false" && badge("warn", "no etcd"),
      error,
    );
  const roles = (/** @type {string | null} */ all) =>
    all
      ?.split(",")
      .filter((role) => role !== "cluster_manager")
      .join(", ")
      .replace("data", "shard");
  return table({
    columns: [
      { name: "Name", kind: "text" },
      { name: "State", kind: "text", show: state },
      { name: "Roles", kind: "text" },
      { name: "Address", kind: "text" },
      { name: "CPU", kind: "number", show: (percent) => `${percent}%` },
      { name: "Memory budget", kind: "text", show },
      { name: "Disk", kind: "text", show },
      { name: "Uptime", kind: "number", show: (millis) => format.duration(Number(millis)) },
      { name: "Version", kind: "text" },
    ],
    rows: members.map((it) => [
      it.zone ? `${it.name} (${it.zone})` : it.name,
      it,
      roles(it.rs),
      it.http ?? it.ip,
      it.cpu,
      it.hm && [it.hc, it.hm],
      it.dt && [it.du, it.dt],
      it.uptime,
      it.build,
    ]),
  });
}

const shardKey = () =>
  div(
    "legend",
    span("row", span("shard primary good", "0"), "primary"),
    span("row", span("shard good", "0"), "replica"),
    span("row", span("shard warn", "0"), "starting or moving"),
    span("row", span("shard bad", "0"), "unassigned"),
  );

/** A row for each index, and a column for each node. @param {AbortSignal} signal */
async function placement(signal) {
  /** @type {Copy[]} */
  const copies = await get("/_cat/shards?format=json&bytes=b&h=index,shard,prirep,state,docs,store,node,ur", signal);
  if (!copies.length) return empty("No shards yet", "They appear with the first index.");
  // A copy that moves is on `FROM -> TO`.
  const nodeOf = (/** @type {Copy} */ copy) => copy.node?.split(" ")[0] ?? UNASSIGNED;
  const names = [...new Set(copies.map(nodeOf))].sort(
    (a, b) => Number(a === UNASSIGNED) - Number(b === UNASSIGNED) || a.localeCompare(b),
  );
  /** @type {Map<string, Copy[]>} */
  const byIndex = new Map();
  for (const copy of copies) byIndex.set(copy.index, [...(byIndex.get(copy.index) ?? []), copy]);
  const sum = (/** @type {(string | null)[]} */ figures) => figures.reduce((total, it) => total + Number(it), 0);
  const rows = [...byIndex]
    .sort(([a], [b]) => Number(a.startsWith(".")) - Number(b.startsWith(".")) || a.localeCompare(b))
    .map(([index, own]) => {
      const primaries = own.filter(({ prirep }) => prirep === "p");
      const isKnown = primaries.every(({ docs }) => docs !== null);
      const figures = isKnown ? [sum(primaries.map((it) => it.docs)), sum(own.map((it) => it.store))] : [null, null];
      return [index, ...figures, ...names.map((name) => own.filter((copy) => nodeOf(copy) === name))];
    });
  const show = (/** @type {Copy[]} */ own) => div("shards", ...own.map(shard));
  /** @type {Column[]} */
  const columns = [
    { name: "Index", kind: "text" },
    { name: "Documents", kind: "number" },
    { name: "Size", kind: "number", show: format.bytes },
    ...names.map((name) => /** @type {Column} */ ({ name, kind: "text", show })),
  ];
  return table({ columns, rows }, { pageSize: 25 });
}

/** @param {Copy} copy */
function shard({ shard, prirep, state, node, ur: reason }) {
  const role = prirep === "p" ? "primary" : "replica";
  const title = [`Shard ${shard}, ${role}: ${state.toLowerCase()}`, node, reason].filter(Boolean).join("; ");
  return h("span", { className: `shard ${role} ${TONES[state] ?? "warn"}`, role: "img", title }, shard);
}
