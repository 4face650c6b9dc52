// The servers of a fleet, and what each makes of a pipeline.

import { follows } from "./changes.js";
import { h, keyed, show, table } from "./dom.js";
import { whole } from "./format.js";

const TITLES = ["Server|.subject", "State", "Revision", "Partitions|.number.wide", "Lag|.number"];
const TONES = { live: "good", stopping: "warn", silent: "bad" };

/**
 * All the servers, for the list of pipelines. There is nothing without a fleet.
 * @param {FleetStatus} fleet
 */
export function fleetOf({ servers, trouble }) {
  /** @param {FleetServer} it */
  const server = ({ name, version, state, is_this }) => {
    const facts = h("span.muted.small", version, is_this && " · this one");
    return keyed(name, h("li.row", h("strong.subject", name), h(`span.badge.state.${TONES[state]}`, state), facts));
  };
  return [
    trouble !== null && h("p.notice.bad", `The fleet is in trouble: ${trouble}`),
    servers.length > 0 && h("section.card", h("h2", "Servers"), h("ul.servers", ...servers.map(server))),
  ];
}

/** @returns {Panel} */
export function serversPanel() {
  const element = h("section.card.fleet.live");
  return {
    element,
    update(status) {
      const rows = status.servers.map((server) => row(server, status));
      show(element, ...(rows.length > 0 ? [h("h2", "Servers"), table(TITLES, rows)] : []));
    },
  };
}

/**
 * @param {ServerStatus} server
 * @param {Status} status
 * @returns {Row}
 */
function row(server, status) {
  const { name, state, revision, error, lag, partitions } = server;
  const isWell = follows(server, status);
  const tone = isWell ? (state === "running" ? "good" : "") : error === null ? "warn" : "bad";
  const isBehind = revision !== null && revision !== status.revision;
  return [
    name,
    name,
    h("div", h(`span.badge.state.${tone}`, state), error !== null && h("div.muted.small.reason", error)),
    isBehind ? h("span.warn", `${revision}, not ${status.revision}`) : whole(revision),
    state === "unknown" ? "–" : whole(partitions),
    whole(lag),
  ];
}
