// The URL's fragment, which is #/TENANT/PIPELINE/TAB.

/**
 * @param {Address} address
 * @param {string} [tab]
 */
export function hrefOf({ tenant, name }, tab = "") {
  return `#/${[tenant ?? "", name, ...(tab ? [tab] : [])].map(encodeURIComponent).join("/")}`;
}

/** @returns {{ address: Address | null, tab: string }} */
export function addressed() {
  try {
    const [, tenant, name, tab = ""] = location.hash.split("/").map(decodeURIComponent);
    return { address: name ? { tenant: tenant || null, name } : null, tab };
  } catch {
    return { address: null, tab: "" };
  }
}
