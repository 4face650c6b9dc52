// Chromium, and the words in which the scripts beside this one are written. tests/e2e/hosting/console.rs starts them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 90_000;
const [DESKTOP, PHONE] = [
  { width: 1200, height: 700 },
  { width: 380, height: 700 },
];

/** The server's `url`, and whatever else the test has made. */
export const world = JSON.parse(process.argv[2]);

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
const replies = createInterface({ input: process.stdin });
const faults = [];

export const page = await browser.newPage({ viewport: DESKTOP });
page.setDefaultTimeout(PATIENCE_MS);
page.on("pageerror", (error) => faults.push(error.stack));
page.on("console", (message) => /Policy|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(`${world.url}/`) || faults.push(`fetched ${request.url()}`));

/** Runs the steps in order, and shows the page if one fails. */
export async function play(...steps) {
  let name;
  try {
    for (const step of steps) {
      name = step.name;
      await step();
      assert.deepEqual(faults, []);
      assert.equal(await page.locator("main img, #owned").count(), 0, "text has become markup");
    }
  } catch (cause) {
    console.error(faults, await page.locator("body").innerText());
    throw new Error(`the step ${name} failed`, { cause });
  } finally {
    replies.close();
    await browser.close();
  }
}

/** Has the test do something to the world, and waits until it has. */
export async function cue(name) {
  const done = once(replies, "line");
  console.log(name);
  await done;
}

export const find = (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true });
export const sees = (selector, hasText) => find(selector, hasText).first().waitFor();
export const loses = (selector, hasText) => find(selector, hasText).first().waitFor({ state: "detached" });
export const texts = (selector) => find(selector).allInnerTexts();
export const button = (name, within = page) => within.getByRole("button", { name, exact: true });
export const click = (name, within) => button(name, within).click();
export const field = (label) => page.getByLabel(label, { exact: true }).filter({ visible: true });
export const follow = (name) => page.getByRole("link", { name, exact: true }).click();

/** Answers the question that has `text` in it. */
export async function answer(text, verb) {
  await click(verb, find("dialog", text));
  await loses("dialog");
}

/** Presses a button, and waits until its action is over. */
export async function perform(name, route) {
  await Promise.all([page.waitForResponse(route), click(name)]);
  await loses('[aria-disabled="true"]');
}

/** Waits until `probe` gives `expected`. */
export async function becomes(probe, expected) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(100)) {
    try {
      return assert.deepEqual(await probe(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Repeats an action that listens for some seconds, as no record may come in them on a busy machine. */
export async function repeatUntil(selector, hasText, action) {
  await becomes(async () => {
    await action();
    return (await find(selector, hasText).count()) > 0;
  }, true);
}

export async function signIn(token) {
  if (page.url() === "about:blank") await page.goto(world.url);
  else if (await button("Sign out").isVisible()) await click("Sign out");
  await field("Token").fill(token);
  await click("Sign in");
}

/** Calls the API behind the console's back. */
export async function api(method, path, token, body) {
  const response = await fetch(`${world.url}/v1/${path}`, {
    method,
    headers: { authorization: `Bearer ${token}`, connection: "close" },
    body: body && JSON.stringify(body),
  });
  assert.equal(response.status, 200, await response.clone().text());
  return response.json();
}

/** Takes pictures on a desktop and, in the dark, on a phone, where nothing may stick out. */
export async function shoot(name) {
  await page.screenshot({ path: `${world.screenshots}/${name}.png`, fullPage: true });
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize(PHONE);
  await page.screenshot({ path: `${world.screenshots}/${name}-phone.png`, fullPage: true });
  const edges = await find(".state, button").evaluateAll((all) => all.map((it) => it.getBoundingClientRect().right));
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.equal(Math.max(width, ...edges), PHONE.width, `${name} is wider than a phone`);
  await page.setViewportSize(DESKTOP);
  await page.emulateMedia({ colorScheme: "light" });
}
