// What the server would let this token do to a pipeline. The console offers nothing else.

/**
 * @param {Identity} identity
 * @param {Status} status
 * @returns {Abilities}
 */
export function abilitiesOf({ mode, role }, { state, error, watched }) {
  const [isOperator, isDeployer] = [role === "operator" || role === "deployer", role === "deployer"];
  const isEnding = state === "stopping" || (state === "stopped" && error === null);
  return {
    seeRecords: isOperator,
    seeHistory: mode === "serve",
    seeFile: mode === "serve" && isDeployer,
    steer: isOperator && !isEnding,
    redrive: isOperator && !isEnding && mode === "serve",
    rehearse: isDeployer && !isEnding,
    change: isDeployer && !isEnding && !watched,
  };
}
