// What the server would let this token do to a pipeline. The console offers nothing else.

/**
 * @param {Identity} identity
 * @param {Status} status
 * @returns {Abilities}
 */
export function abilitiesOf({ mode }, { state, error }) {
  const isEnding = state === "stopping" || (state === "stopped" && error === null);
  return { seeRecords: true, steer: !isEnding, rehearse: !isEnding, change: !isEnding && Boolean(mode) };
}
