// A pipeline's text: editing it, checking it, rehearsing it and deploying it.

import { changeNews, planOf, propose } from "./changes.js";
import { ask, button, field, select, textarea } from "./controls.js";
import { h, set, show } from "./dom.js";
import { messageOf } from "./format.js";
import { newsWhile } from "./news.js";
import { LENGTHS, rehearsals } from "./rehearsal.js";
import { stored } from "./storage.js";

/** @typedef {{ revision: number, text: string }} Draft The text as edited, and the revision that it began as. */

/**
 * @param {Page} page
 * @returns {Panel}
 */
export function editorPanel(page) {
  const { routes, redraw } = page;
  const [title, notes, failure, plan] = [
    h("div.row"),
    h("div.stack"),
    h("div", h("p.muted", "Loading…")),
    h("div.stack"),
  ];
  const [text, length] = [textarea({ "aria-label": "The pipeline's text", wrap: "off" }), select(LENGTHS, "10s")];
  const [actions, rehearsal] = [h("div.row.groups.fields"), rehearsals(page, "rehearse-file")];
  const numbers = set(h("pre.muted"), { "aria-hidden": "true" });
  const sheet = h("div.editor", numbers, text);
  const news = page.reporter(actions);
  /** @type {ReturnType<typeof stored<Draft>>} */
  const draft = stored(page.address, "draft");
  /** @type {DeployedFile | null} */
  let file = null;

  const rehearser = button("Rehearse", () => news.read(`Rehearsing for ${length.value}…`, rehearse));
  const discarder = button("Discard edits…", discard);
  actions.append(
    button("Check", () => news.read("Checking…", check)),
    h("div.row.fields", field("Rehearse for", length), rehearser),
    h("div.row", button("Deploy…", deploy, ".primary"), discarder),
  );
  text.oninput = () => {
    if (!file) return;
    const isEdited = text.value !== file.pipeline.replaceAll("\r\n", "\n");
    draft.set(isEdited ? { revision: draft.get()?.revision ?? file.revision, text: text.value } : null);
    // What a check said was of another text.
    news.tell(null);
    show(plan);
    redraw();
  };

  const body = () => JSON.stringify({ pipeline: text.value, stored: file?.files });

  /** @param {Status} status */
  async function load({ revision }) {
    if (file?.revision === revision) return;
    try {
      file = await routes.get("file");
      show(failure);
      fill();
    } catch (error) {
      show(failure, h("p.notice.warn", `The current text could not be fetched. ${messageOf(error)}`));
    }
  }

  function fill() {
    const next = draft.get()?.text ?? file?.pipeline ?? "";
    if (text.value !== next) text.value = next;
    show(plan);
    redraw();
  }

  async function check() {
    const sent = body();
    show(plan);
    /** @type {Changed} */
    const answer = await routes.put("", { query: { dry_run: true }, body: sent });
    if (sent !== body()) return null;
    show(plan, ...planOf(answer));
    const checked = file?.revision;
    return newsWhile("good", "The check passed. Nothing has been deployed.", (status) => status.revision === checked);
  }

  function rehearse() {
    return rehearsal.run("the edited text", text.value, { query: { for: length.value }, body: body() });
  }

  function deploy() {
    const [sent, edited] = [body(), text.value];
    show(plan);
    return propose(news, {
      question: `Deploy this in place of revision ${file?.revision}?`,
      verb: "Deploy",
      revision: file?.revision ?? null,
      caution: overtaken(),
      send: (query) => routes.put("", { query, body: sent }),
      report(answer) {
        draft.set(text.value === edited ? null : { revision: answer.revision ?? 0, text: text.value });
        return changeNews("Deployed", answer);
      },
    });
  }

  async function discard() {
    if (
      !(await ask("Discard your edits?", "Discard", h("p", `The text returns to that of revision ${file?.revision}.`)))
    )
      return;
    draft.set(null);
    news.tell(null);
    fill();
  }

  function overtaken() {
    const began = draft.get()?.revision ?? file?.revision;
    if (began === file?.revision) return "";
    return `You began with revision ${began}, and ${file?.revision} has come since. Deploying your text may undo that.`;
  }

  /** @type {Panel["update"]} */
  const update = (status, may) => {
    [sheet.hidden, text.readOnly, actions.hidden] = [!file, !may.change, !file || !may.change];
    if (!file) return;
    // The server's errors name lines.
    text.rows = text.value.split("\n").length + 1;
    show(numbers, Array.from({ length: text.rows - 1 }, (_, index) => index + 1).join("\n"));
    const swapped = Object.keys(file.swaps);
    show(title, h("h2", `Revision ${file.revision}`), draft.get() && h("span.badge.warn", "edited, not deployed"));
    show(
      notes,
      status.watched && h("p.notice", "It comes from a watched folder, so change it there."),
      overtaken() && h("p.notice.warn", overtaken()),
      swapped.length > 0 &&
        h(
          "p.notice.warn",
          `A swap has changed ${swapped.join(" and ")} from what this text says. A deploy undoes that.`,
        ),
      text.value.includes("********") && h("p.muted.small", "Leave ******** as it is to keep a credential."),
    );
    rehearser.toggleAttribute("disabled", !status.live);
    discarder.hidden = !draft.get();
    rehearsal.update(status, text.value);
  };

  return {
    element: h("section.card.file", title, failure, notes, sheet, actions, news.element, plan, rehearsal.element),
    update,
    load,
  };
}
