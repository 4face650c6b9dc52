// Uses the console as an operator would. tests/e2e/hosting/console.rs starts this, with its server as the argument.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const { url, acme, globex, admin, markup, candidate, screenshots } = JSON.parse(process.argv[2]);
const PATIENCE_MS = 90_000;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1200, height: 500 } });
const faults = [];
page.setDefaultTimeout(PATIENCE_MS);
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Policy|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(`${url}/`) || faults.push(`fetched ${request.url()}`));
page.on("dialog", (dialog) => dialog.accept());

const click = (name) => page.getByRole("button", { name, exact: true }).click();
const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const shoot = (name) => page.screenshot({ path: `${screenshots}/${name}.png`, fullPage: true });

try {
  await signsIn();
  await findsWhyItIsStuck();
  await samples();
  await rehearses();
  await looksRightEverywhere();
  await unsticks();
  await swapsAndRollsBack();
  await pausesAndResumes();
  await tenantsSeeOnlyTheirOwn();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}

async function signIn(token) {
  await page.getByLabel("Token").fill(token);
  await click("Sign in");
}

async function signsIn() {
  const answer = await page.goto(url);
  assert.match(answer.headers()["content-security-policy"], /default-src 'none'/);
  await signIn("a-token-that-is-wrong");
  await sees(".notice.bad", "the token is wrong");
  await shoot("sign-in");
  await signIn(acme.token);
  await sees(".badge", "stalled");
  assert.deepEqual(await page.locator("tbody a").allInnerTexts(), [acme.pipeline]);
}

async function findsWhyItIsStuck() {
  await page.getByRole("link", { name: acme.pipeline }).click();
  await sees(".blocker h2", "/3 offset 10 has stopped its partition");
  await sees(".blocker pre", markup);
  await page.locator(".log > div", { hasText: markup, hasNotText: "stopped at" }).first().waitFor();
  await sees(".bar .stuck", "stuck: 10 to 10");
  await sees(".bar .unread", "unread: 11 to");
  await page.locator('.line.rate polyline[points*=" "]').waitFor({ state: "attached" });
  assert.equal(await page.locator(".bar").count(), 4);
}

async function samples() {
  // On a busy machine, a sample may come back empty.
  for (let tries = 0; tries < 10 && (await page.locator(".tap td").count()) === 0; tries++) {
    await Promise.all([page.waitForResponse(/\/tap\?/), click("Sample")]);
    await page.locator(".tap .notice").waitFor({ state: "detached" });
  }
  await sees(".tap td pre", markup);
}

async function rehearses() {
  await click("Rehearse");
  await sees(".plugins .notice.bad", "Choose a .wasm file");
  await page.getByLabel("New version").setInputFiles(candidate);
  await page.getByLabel("Rehearse for").selectOption("2s");
  // On a busy machine, two seconds may pass with no record.
  const changed = page.locator(".plugins .notice", { hasText: /[1-9]\d* changed, 0 failing/ });
  for (let tries = 0; tries < 10 && (await changed.count()) === 0; tries++) {
    await click("Rehearse");
    await page.locator(".plugins fieldset:enabled").waitFor();
  }
  await sees(".plugins td pre", `${markup} !filter`);
  assert.equal(await page.locator("main img, #owned").count(), 0);
  assert.equal(await page.title(), `${acme.pipeline} · Spout`);
}

async function looksRightEverywhere() {
  await shoot("light");
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("dark");
  await page.setViewportSize({ width: 380, height: 700 });
  await shoot("narrow");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
  await page.setViewportSize({ width: 1200, height: 500 });
  await page.emulateMedia({ colorScheme: "light" });
}

async function unsticks() {
  await click("Dead-letter");
  await page.locator(".blocker").waitFor({ state: "detached" });
  await sees(".badge", "running");
}

async function swapsAndRollsBack() {
  const before = await page.locator(".current code").innerText();
  await page.getByLabel("New version").setInputFiles({ name: "bad.wasm", mimeType: "x/y", buffer: Buffer.from("no") });
  await click("Swap");
  await sees(".plugins .notice.bad", "WebAssembly");
  await page.getByLabel("New version").setInputFiles(candidate);
  await click("Swap");
  await sees(".current code", createHash("sha256").update(readFileSync(candidate)).digest("hex").slice(0, 12));
  await click("Roll back");
  await sees(".current code", before);
  await page.getByLabel("Or a jq program").fill("nonesuch");
  await click("Swap");
  await sees(".plugins .notice.bad", "nonesuch");
}

async function pausesAndResumes() {
  await click("Pause");
  await sees(".badge", "paused");
  await page.locator(".bar .unread").nth(3).waitFor();
  await click("Resume");
  await sees(".badge", "running");
}

async function tenantsSeeOnlyTheirOwn() {
  await click("Sign out");
  await signIn(globex.token);
  await sees("#offline", "only the admin's token");
  await page.getByRole("link", { name: "Pipelines" }).click();
  await sees("tbody a", globex.pipeline);
  assert.doesNotMatch(await page.content(), new RegExp(`acme|${acme.pipeline}`));
  await click("Sign out");
  await signIn(admin);
  await page.locator("tbody a").nth(1).waitFor();
  await page.locator('.line.lag polyline[points*=" "]').first().waitFor({ state: "attached" });
  await shoot("list");
}
