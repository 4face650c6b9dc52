// A server that hangs, a proxy that fails, a broker that is away, and a drain.

import assert from "node:assert/strict";
import {
  becomes,
  button,
  click,
  cue,
  find,
  follow,
  loses,
  page,
  play,
  sees,
  shoot,
  signIn,
  texts,
  world,
} from "./browser.mjs";

const { token, pipeline } = world;
const strokes = () => page.locator(".line.lag polyline").count();

await play(
  async function saysThatAHungServerIsNotLive() {
    await signIn(token);
    await follow(pipeline);
    await becomes(async () => (await strokes()) > 0, true);
    await cue("freeze");
    await sees("#offline", /This is how things stood at \d\d:\d\d:\d\d/);
    await sees(".stale .state");
    await click("Pause");
    await sees("#offline", "The server does not answer");
    await shoot("hung");
    assert.deepEqual(await texts('.header [role="status"]'), ["Pausing…"]);
  },

  async function leavesAGapInTheCharts() {
    const before = await strokes();
    await cue("thaw");
    await loses("#offline");
    await loses(".stale");
    await click("Resume");
    await becomes(async () => (await strokes()) > before, true);
  },

  async function keepsTheTokenWhenAProxyFails() {
    await page.route(/\/v1\//, (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
    await page.reload();
    await sees("#offline", "HTTP 502");
    await page.unrouteAll();
    await sees(".state", "running");
  },

  async function showsABrokerOutageAndNoLag() {
    await cue("cut Kafka off");
    await sees(".state", /waiting|stalled/);
    await sees(".troubles .notice", "Kafka");
    await sees(".card:has(.line.lag) .figure", "unknown");
    await shoot("outage");
    await follow("← Pipelines");
    await button("In trouble 1").waitFor();
    await cue("let Kafka back");
    await button("In trouble 0").waitFor();
  },

  async function followsADrainToItsEnd() {
    await follow(pipeline);
    await cue("drain");
    await sees(".state", "stopping");
    await sees(".troubles .notice", "finishing the records that it has begun");
    assert.equal(await find(".header button").count(), 0);
    await shoot("drain");
    await cue("finish the drain");
    await sees("#offline", "The server does not answer");
    await sees(".stale .state");
  },
);
