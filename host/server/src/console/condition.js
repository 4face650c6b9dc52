// How a pipeline is doing, in one word and one reason.

import { h } from "./dom.js";

/** Worst first. */
const TONES = ["bad", "warn", "", "good"];

/** @typedef {{ word: string, tone: Tone, why: string | null, isTrouble: boolean }} Condition */

/**
 * @param {Status} status
 * @returns {Condition}
 */
export function conditionOf({ state, error, live }) {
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
  const waiting = live.trouble ?? outagesOf(live)[0];
  if (waiting) return trouble("waiting", "warn", waiting);
  const retried = live.partitions.find((it) => it.blocker?.error)?.blocker;
  return retried ? trouble("retrying", "warn", retried.error) : plain("good");
}

/**
 * The sinks and lookups that do not answer.
 * @param {Live} live
 */
export function outagesOf({ sinks, lookups }) {
  return [
    ...sinks.flatMap(({ name, outage }) => (outage === null ? [] : `${name} is unavailable: ${outage}`)),
    ...lookups.flatMap(({ stage, trouble }) => (trouble === null ? [] : `${stage} cannot look up: ${trouble}`)),
  ];
}

/** @param {Condition} condition */
export function rankOf({ tone }) {
  return TONES.indexOf(tone);
}

/** @param {Condition} condition */
export function badge({ word, tone }) {
  return h(`span.badge.state.${tone}`, word);
}
