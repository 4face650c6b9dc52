// Signing in and out, and choosing the page by the URL's fragment.

import { addressed, hrefOf } from "./address.js";
import { Refusal, request } from "./api.js";
import { field, input } from "./controls.js";
import { h, set, show } from "./dom.js";
import { keepFresh } from "./freshness.js";
import { listView } from "./list.js";
import { reporter } from "./news.js";
import { pipelineView } from "./pipeline.js";
import { forgetSeries } from "./series.js";
import { forgetStored, token } from "./storage.js";

const [main, who, signOut, banner] = ["view", "who", "sign-out", "offline"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** @type {{ href: string, view: View, stop(): void } | null} */
let current = null;

signOut.onclick = () => {
  history.replaceState(null, "", location.pathname);
  askForToken();
};
window.onhashchange = () => current && open();
// A key that is held down would press a button again and again.
window.onkeydown = (event) => {
  if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
};
if (token.get() === null) askForToken();
else open();

/** @param {string} [why] */
function askForToken(why) {
  current?.stop();
  forgetStored();
  forgetSeries();
  [current, who.textContent, signOut.hidden, document.title] = [null, "", true, "Spout"];
  // A header can hold nothing else.
  const secret = input({ type: "password", required: "", pattern: "[ -~]+" });
  const hint = ["Your tenant's or the admin's, from the host file. Under ", h("code", "spout run"), " it is "];
  const form = h("form.card.sign-in");
  const news = reporter(form);
  form.append(
    h("h1", "Sign in"),
    field("Token", secret),
    h("p.muted.small", ...hint, h("code", "SPOUT_TOKEN"), "."),
    set(h("button.primary", "Sign in"), { type: "submit" }),
    news.element,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    news.read("Signing in…", () => signIn(secret.value.trim()));
  };
  if (why) news.tell({ tone: "bad", text: why });
  main.replaceChildren(form);
  secret.focus();
}

/** @param {string} secret */
async function signIn(secret) {
  token.set(secret);
  try {
    await request("GET", "whoami");
  } catch (error) {
    forgetStored();
    throw error;
  }
  open();
  return null;
}

function open() {
  const { address, tab } = addressed();
  const href = address ? hrefOf(address) : "#/";
  if (current?.href !== href) {
    current?.stop();
    const view = address ? pipelineView(address) : listView();
    [document.title, signOut.hidden] = [address ? `${address.name} · Spout` : "Spout", false];
    main.replaceChildren(view.element);
    current = { href, view, stop: keepFresh(view.element, banner, () => refresh(view)) };
  }
  current.view.turnTo?.(tab);
}

/**
 * Asks each time whose the token is, as a reload of the host file may change that.
 * @param {View} view
 */
async function refresh(view) {
  try {
    /** @type {Identity} */
    const identity = await request("GET", "whoami");
    if (view !== current?.view) return;
    show(who, describe(identity));
    await view.refresh(identity);
  } catch (error) {
    // Only Spout's own word ends a session. A proxy's error says nothing of the token.
    const isRefused = error instanceof Refusal && error.status === 401;
    if (isRefused && view === current?.view) askForToken(`You were signed out: ${error.message}`);
    throw error;
  }
}

/** @param {Identity} identity */
function describe({ mode, admin, tenants, name, role }) {
  if (mode === "run") return "";
  return admin ? "admin" : [...new Set([...tenants, name, role])].join(" · ");
}
