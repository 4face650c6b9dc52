// Signing in, choosing the page by the URL's fragment, and refreshing it while it is looked at.

import { Refusal, request, token } from "./api.js";
import { forgetAll } from "./charts.js";
import { h, messageOf, reporter, set } from "./dom.js";
import { listView } from "./list.js";
import { pipelineView } from "./pipeline.js";

const INTERVAL_MS = 2000;

const [main, who, signOut, offline] = ["view", "who", "sign-out", "offline"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {View | null} */
let current = null;

signOut.onclick = askForToken;
window.onhashchange = () => current && open();
if (token.get() === null) askForToken();
else signIn().catch(askForToken);

async function signIn() {
  /** @type {Identity} */
  const { mode, admin, tenants } = await request("GET", "whoami");
  who.textContent = mode === "run" ? "" : admin ? "admin" : tenants.join(", ");
  signOut.hidden = false;
  open();
}

function askForToken() {
  token.forget();
  forgetAll();
  [current, who.textContent, signOut.hidden, offline.hidden, document.title] = [null, "", true, true, "Spout"];
  // A header can hold nothing else.
  const rules = { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" };
  const [input, [news, report]] = [Object.assign(document.createElement("input"), rules), reporter()];
  const hint = ["Your tenant's or the admin's, from the host file. Under ", h("code", "spout run"), " it is "];
  const form = h(
    "form.card.sign-in",
    h("h1", "Sign in"),
    h("label", h("span", "Token"), input),
    h("p.muted.small", ...hint, h("code", "SPOUT_TOKEN"), "."),
    set(h("button.primary", "Sign in"), { type: "submit" }),
    news,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    report("Signing in…", () => signIn().then(() => ""));
  };
  main.replaceChildren(form);
  input.focus();
}

function open() {
  const address = addressed();
  current = address ? pipelineView(address) : listView();
  document.title = address ? `${address.name} · Spout` : "Spout";
  main.replaceChildren(current.element);
  keepFresh(current);
}

/** @returns {Address | null} */
function addressed() {
  try {
    const [, tenant, name] = location.hash.split("/").map(decodeURIComponent);
    return name ? { tenant: tenant || null, name } : null;
  } catch {
    return null;
  }
}

/** @param {View} view */
async function keepFresh(view) {
  while (view === current) {
    const error = await view.refresh().catch((/** @type {unknown} */ error) => error);
    if (view !== current) return;
    if (error instanceof Refusal && error.status === 401) return askForToken();
    offline.hidden = error === undefined;
    offline.textContent = error === undefined ? "" : messageOf(error);
    view.element.classList.toggle("stale", error !== undefined);
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    // No frame is drawn for a tab that is hidden, so the server is not asked either.
    await new Promise(requestAnimationFrame);
  }
}
