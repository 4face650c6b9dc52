// How a pipeline is doing, in one word and one reason.

import { h } from "./dom.js";
import { count, whole } from "./format.js";

/** Worst first. */
const TONES = ["bad", "warn", "", "good"];

/** @typedef {{ word: string, tone: Tone, why: string | null, isTrouble: boolean }} Condition */

/**
 * @param {Status} status
 * @returns {Condition}
 */
export function conditionOf(status) {
  const { state, error, live } = status;
  /** @type {(word: string, tone: Tone, why: string | null) => Condition} */
  const trouble = (word, tone, why) => ({ word, tone, why, isTrouble: true });
  /** @type {(tone: Tone) => Condition} */
  const plain = (tone) => ({ word: state, tone, why: null, isTrouble: false });
  if (state === "restarting" || (state === "stopped" && error !== null)) return trouble(state, "bad", error);
  if (state !== "running" && state !== "paused") return plain("");
  if (!live) return trouble("unknown", "warn", "the pipeline did not say how it is doing");
  if (live.stalled) return trouble("stalled", "bad", live.stalled);
  if (state === "paused") return live.trouble ? trouble(state, "warn", live.trouble) : plain("");
  if (live.failing) return trouble("failing", "bad", live.failing);
  const [waiting] = waitsOf(status);
  if (waiting) return trouble("waiting", "warn", waiting);
  const retried = live.partitions.find((it) => it.blocker?.error)?.blocker;
  return retried ? trouble("retrying", "warn", retried.error) : plain("good");
}

/**
 * All that the pipeline waits for.
 * @param {Status} status
 */
export function waitsOf({ live, servers }) {
  if (!live) return [];
  const { trouble, sinks, lookups, partitions, all_partitions } = live;
  // A server that hangs keeps its partitions until its session ends, and no other can tell of them.
  const unseen = servers.length > 0 ? all_partitions - partitions.length : 0;
  return [
    trouble,
    unseen > 0 ? `no server that answers reads ${whole(unseen)} of its ${count(all_partitions, "partition")}` : null,
    ...sinks.map(({ name, outage }) => outage && `${name} is unavailable: ${outage}`),
    ...lookups.map(({ stage, trouble }) => trouble && `${stage} cannot look up: ${trouble}`),
  ].filter((why) => why !== null);
}

/** @param {Condition} condition */
export function rankOf({ tone }) {
  return TONES.indexOf(tone);
}

/** @param {Condition} condition */
export function badge({ word, tone }) {
  return h(`span.badge.state.${tone}`, word);
}
