// Finding the pipeline that is in trouble, freeing it, and seeing only one's own.

import assert from "node:assert/strict";
import {
  answer,
  api,
  becomes,
  button,
  click,
  cue,
  field,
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

const { url, acme, globex, admin, markup, healthy, stuck, other } = world;
const card = (partition) => find(".blocker", `/${partition} offset 0`);

await play(
  async function refusesAWrongToken() {
    const response = await page.goto(url);
    assert.match(response.headers()["content-security-policy"], /default-src 'none'/);
    await signIn("a-token-that-is-wrong");
    await sees(".notice.bad", "the token is wrong");
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    await shoot("sign-in");
  },

  async function listsTroubleFirstAndCountsIt() {
    await signIn(acme);
    await becomes(() => texts("tbody .state"), ["stalled", "running"]);
    await becomes(() => texts("tbody a"), [stuck, healthy]);
    await shoot("list");
    await click("In trouble 1");
    await becomes(() => texts("tbody a"), [stuck]);
    await click("All 2");
    await field("Find by name").fill("A-VERY");
    assert.deepEqual(await texts("tbody a"), [healthy]);
    await follow(healthy);
    await sees(".header .state", "running");
    await shoot("long-name");
    await follow("← Pipelines");
  },

  async function offersRemediesForEveryBlockingRecord() {
    await follow(stuck);
    await button("Show all 6 blocking records").waitFor();
    await sees(".blocker pre", markup);
    await sees(".log > div", markup);
    await shoot("stuck");
    await click("Show all 6 blocking records");
    assert.equal(await button("Skip…").count(), 6);
    assert.equal(await find(".blocker .bar .stuck", "stuck: 0 to 0").count(), 6);
    // These are the last of 50 partitions, which is more than the table shows at first.
    await becomes(async () => (await texts(".partitions .name"))[0].split("/")[1], "44");
  },

  async function doesNotCallARetryASuccess() {
    await click("Retry now", card(49));
    await sees(".blockers .news", "It has not gone through");
    assert.equal(await find(".notice.good").count(), 0);
  },

  async function keepsTheFocusOnItsRecordWhenAnotherGoes() {
    const focusedCard = () => page.evaluate(() => document.activeElement.closest(".blocker")?.dataset.key ?? "none");
    const skip = (partition) =>
      api("POST", `pipelines/${stuck}/unstick`, acme, { topic: world.topic, partition, remedy: "skip" });
    await button("Skip…", card(45)).focus();
    await skip(44);
    await card(44).waitFor({ state: "detached" });
    assert.match(await focusedCard(), /\/45 offset 0/);
    await skip(45);
    await card(45).waitFor({ state: "detached" });
    assert.equal(await focusedCard(), "none");
  },

  async function asksBeforeItGivesARecordUp() {
    await click("Skip…", card(46));
    await answer("/46 offset 0?", "Cancel");
    await click("Skip…", card(47));
    await answer("/47 offset 0?", "Skip");
    await sees(".news.good", /Skipped .*\/47 offset 0/);
    await click("Dead-letter…", card(46));
    await answer("/46 offset 0?", "Dead-letter");
    await sees(".news.good", /Dead-lettered .*\/46 offset 0/);
    await becomes(() => find(".blocker").count(), 2);
  },

  async function pausesOnceForADoubleClick() {
    await click("Pause");
    await button("Resume").click({ trial: true });
    // The second half of a double click comes after the button has changed.
    await button("Resume").hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    assert.deepEqual(await texts('.header button:not([aria-disabled="true"] *):focus'), ["Resume"]);
    assert.equal((await api("GET", `pipelines/${stuck}`, acme)).state, "paused");
    await click("Resume");
    await button("Pause").waitFor();
  },

  async function leavesNothingBehindAtSignOut() {
    const address = page.url();
    await click("Sign out");
    assert.equal(page.url(), `${url}/`);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
    await signIn(globex);
    await sees("tbody a", other);
    assert.doesNotMatch(await page.content(), new RegExp(`acme|${stuck}`));
    await page.goto(address);
    await sees(".notice.bad", "only the admin's token");
    await signIn(admin);
    await becomes(() => find("tbody a").count(), 3);
  },

  async function showsNothingOfAPipelineThatIsGone() {
    await follow(other);
    await sees(".state", "running");
    await api("DELETE", `pipelines/${other}`, globex);
    await sees(".notice.bad", other);
    await loses(".state");
  },

  async function signsOutATokenThatIsWithdrawn() {
    await signIn(globex);
    await sees(".pipelines", "No pipelines yet");
    await cue("withdraw");
    await sees(".sign-in .notice", "You were signed out");
  },
);
