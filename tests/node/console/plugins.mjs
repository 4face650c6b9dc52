// Looking at records, rehearsing a plugin and swapping it in.

import assert from "node:assert/strict";
import { copyFileSync, utimesSync } from "node:fs";
import {
  becomes,
  button,
  click,
  cue,
  field,
  follow,
  loses,
  page,
  perform,
  play,
  repeatUntil,
  sees,
  shoot,
  signIn,
  texts,
  world,
} from "./browser.mjs";

const { token, pipeline, markup, scripted, folder } = world;
const SETTINGS = "Settings to change, one NAME=VALUE a line";
const rehearseUntil = (selector, text) => repeatUntil(selector, text, () => perform("Rehearse", /\/rehearse\?/));

await play(
  async function showsEachValueForWhatItIs() {
    await signIn(token);
    await follow(pipeline);
    const missing = new Set([
      "key 00 00 00 00 00 00 00 07 8 bytes",
      "key ff fe 2 bytes",
      "value null, a tombstone",
      "value null",
      "value empty",
      "value invoiceU+202Efdp.exe",
      `value ${markup}`,
      "header trace abc",
    ]);
    // On a busy machine a sample may miss records.
    await becomes(async () => {
      await perform("Sample", /\/tap\?/);
      for (const line of await texts(".tap td:nth-child(2) pre > div")) missing.delete(line);
      return [...missing];
    }, []);
    await sees(".tap td:nth-child(3)", "@timestamp 9007199254740993");
    await shoot("overview");
  },

  async function rehearsesWithSettingsAndMarksEveryDifference() {
    await follow("Plugins");
    await click("Rehearse");
    await sees(".swap .notice.bad", "Choose a .wasm file");
    await field("New version").setInputFiles(scripted);
    await field("Stage").selectOption("second");
    await field(SETTINGS).fill("header=version=2\nroute=eu\npartition=3\ntimestamp=9007199254740995");
    await field("Rehearse for").selectOption("2s");
    await rehearseUntil(".rehearsal .notice", /at second: 0 the same, [1-9]\d* changed/);
    const differences = ["header version 2", "@route eu", "@partition 3 number", "@timestamp 9007199254740995 number"];
    const marked = () => texts(".rehearsal tr:nth-child(2) td:nth-child(3) .differs");
    assert.deepEqual(await marked(), differences);
    await shoot("rehearsal");
    await page.reload();
    await sees(".rehearsal h2", "Rehearsal of scripted.wasm with header=version=2");
    assert.deepEqual(await marked(), differences);
  },

  async function doesNotCallLargeRecordsFiltered() {
    await field("New version").setInputFiles(scripted);
    await field("Stage").selectOption("second");
    await field(SETTINGS).fill("inflate=100000");
    await sees(".rehearsal .notice", "That is not what the form holds now");
    await field("Rehearse for").selectOption("2s");
    await rehearseUntil(".rehearsal td", "too large to show");
  },

  async function tellsMissedRecordsFromNone() {
    // Only a tenant with no CPU to spare misses every record, and no test can hold one in that state.
    const missAll = async (route) => {
      const report = await (await route.fetch()).json();
      await route.fulfill({ json: { ...report, records: 0, missed: 12 } });
    };
    await page.route(/\/rehearse\?/, missAll, { times: 1 });
    await click("Rehearse");
    await sees(".rehearsal .notice.warn", "12 records went by");
  },

  async function saysThatAFileWasRebuilt() {
    const file = `${folder}/rebuilt.wasm`;
    copyFileSync(scripted, file);
    await field("New version").setInputFiles(file);
    await page.evaluate(() => document.querySelector("[type=file]").files[0].size);
    utimesSync(file, 1, 1);
    await click("Swap");
    await sees(".swap .news.bad", "rebuilt.wasm has changed or gone since it was chosen");
  },

  async function reportsASwapAsItWent() {
    await field(SETTINGS).fill("");
    await field("Or a jq program").fill("nonesuch");
    await click("Swap");
    await sees(".swap .news.bad", "nonesuch");
    await field("New version").setInputFiles(scripted);
    await click("Swap");
    await sees(".swap .news:not(.good)", "Nothing changed");

    await field(SETTINGS).fill("header=version=2");
    await page.route(/\/pipelines\/[^/]*$/, (route) => route.abort());
    await click("Swap");
    await sees(".swap .news.good", "Swapped second to scripted.wasm with header=version=2");
    await page.unrouteAll();
    await sees(".header", "revision 2");

    await field(SETTINGS).fill("header=version=3");
    await page.route(/\/swap\?/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await click("Swap");
    await sees(".swap .news.warn", "may or may not have been done");
    await sees(".header", "revision 3");
  },

  async function takesBackTheNewsOfASwapThatFailsItsProbation() {
    await field(SETTINGS).fill("markers=true");
    await field("Probation").selectOption("10m");
    await click("Swap");
    await sees(".swap .news:not(.good)", "It is on probation");
    await sees(".plugins .badge", "on probation until");
    await cue("send a marked record");
    await sees(".swap .news.bad", /is no longer live: .*rolled back/);
    await field("Probation").selectOption("none");
  },

  async function keepsItsActionsAndItsStageWhileItRestarts() {
    await cue("forbid its topic");
    await sees(".state", "restarting");
    await sees(".plugins", "listed while the pipeline runs");
    assert.equal(await field("Stage").inputValue(), "second");
    await becomes(() => texts(".header .heading button"), ["Pause"]);
    assert.deepEqual([await button("Swap").isEnabled(), await button("Rehearse").isEnabled()], [true, false]);
    await cue("allow its topic");
    await loses(".plugins", "listed while the pipeline runs");
    assert.equal(await field("Stage").inputValue(), "second");
  },
);
