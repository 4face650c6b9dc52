// Reading dead letters, and redriving them before and after their plugin is mended.

import assert from "node:assert/strict";
import {
  answer,
  becomes,
  button,
  click,
  cue,
  find,
  follow,
  loses,
  play,
  sees,
  shoot,
  signIn,
  texts,
  world,
} from "./browser.mjs";

const { operator, viewer, pipeline, markup } = world;

await play(
  async function hidesThemFromAViewer() {
    await signIn(viewer);
    await follow(pipeline);
    await sees(".tabs a");
    assert.ok(!(await texts(".tabs a")).includes("Dead letters"));
  },

  async function groupsThemAndShowsTheirRecords() {
    await signIn(operator);
    await follow(pipeline);
    await follow("Dead letters");
    await sees(".letters p", "22 records, 22 not yet redriven");
    assert.deepEqual(await texts(".letters td:nth-child(2)"), ["21", "1"]);
    await click("Show the records");
    await becomes(() => find(".letters td.place").count(), 20);
    await sees(".letters td pre", `value ${markup}`);
    await shoot("dead-letters");
    await click("Show more");
    await becomes(() => find(".letters td.place").count(), 22);
    assert.equal(await button("Show more").count(), 0);
  },

  async function saysWhenTheListIsOld() {
    await cue("send a bad record");
    await sees(".letters .notice.warn", "More records have been given up");
  },

  async function doesNotCallARedriveThatFailedASuccess() {
    await click("Redrive…");
    await sees("dialog .notice.warn", "is compacted");
    await shoot("redrive");
    await find("dialog input").uncheck();
    await answer("Redrive 23 records?", "Redrive");
    await sees(".letters .news.bad", /fell short: 23 records failed again.*0 tuples delivered/);
    await sees(".letters p", "23 not yet redriven");
  },

  async function redrivesAllButWhatIsSuperseded() {
    await cue("mend the plugin");
    await click("Redrive…");
    await answer("Redrive 23 records?", "Redrive");
    await sees(".letters .news.good", "22 tuples delivered, and 1 record passed over");
    await sees(".letters p", "23 records, 0 not yet redriven");
    await loses("button", "Redrive…");
  },
);
