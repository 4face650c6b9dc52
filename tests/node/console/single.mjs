// `spout run --listen`, which has no tenants, revisions or history.

import assert from "node:assert/strict";
import { answer, becomes, click, field, follow, loses, play, sees, signIn, texts, world } from "./browser.mjs";

const { token, pipeline } = world;

await play(async function swapsAndRollsBackAStage() {
  await signIn(token);
  await follow(pipeline);
  await becomes(() => texts(".tabs a"), ["Overview", "Plugins"]);
  assert.deepEqual(await texts(".header button"), ["Pause"]);
  await follow("Plugins");
  await field("Or a jq program").fill(".");
  await click("Swap");
  await sees(".swap .news.good", "Swapped jq to the jq program");
  await click("Roll back…");
  await answer("to no stage", "Roll back");
  await sees(".plugins", "This pipeline has no stage");
  await sees(".header .news.good", "Rolled jq back");
  await loses(".swap .news");
});
