// Editing a pipeline, rolling it back, and what each role, a watched folder and `samples = false` are offered.

import assert from "node:assert/strict";
import {
  answer,
  api,
  becomes,
  button,
  click,
  field,
  find,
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

const { deployer, operator, viewer, pipeline, watched, markup, credential } = world;
const editor = field("The pipeline's text");
const edit = async (from, to) => editor.fill((await editor.inputValue()).replace(from, to));
const revision = async () => (await api("GET", `pipelines/${pipeline}`, deployer)).revision;

/** Changes the text as another user would. */
async function deployBehindItsBack(from, to) {
  const file = await api("GET", `pipelines/${pipeline}/file`, deployer);
  await api("PUT", `pipelines/${pipeline}`, deployer, {
    pipeline: file.pipeline.replace(from, to),
    stored: file.files,
  });
}

/** The buttons of every tab, by its title. */
async function offers(token, name) {
  await signIn(token);
  await follow(name);
  await sees(".header .state", "running");
  const offered = { top: await texts(".header .heading button") };
  for (const title of await texts(".tabs a")) {
    await follow(title);
    await sees('[aria-current="page"]', title);
    await loses("p", "Loading…");
    offered[title] = await texts(".tabs ~ * button");
  }
  return offered;
}

await play(
  async function checksAnEditAndChangesNothing() {
    await signIn(deployer);
    await follow(pipeline);
    await follow("File");
    await sees(".file h2", "Revision 1");
    assert.equal(await button("Roll back…").count(), 0);
    assert.match(await editor.inputValue(), /\*{8}/);
    await edit("header =", "header");
    await click("Check");
    await sees(".file .news.bad", "line");
    await edit("header 'version=1'", `header = '''version=2 ${markup}'''`);
    await loses(".file .news");
    await click("Check");
    await sees(".file .news.good", "The check passed");
    await sees(".file del", "version=1");
    await sees(".file ins", markup);
    assert.equal(await revision(), 1);
  },

  async function rehearsesTheEditAndKeepsItOverAReload() {
    await field("Rehearse for").selectOption("2s");
    await repeatUntil(".file .differs", "header version 2", () => perform("Rehearse", /\/rehearse-file\?/));
    await shoot("file");
    await page.reload();
    await sees(".file .badge", "edited, not deployed");
    await sees(".file .differs", markup);
    assert.match(await editor.inputValue(), /version=2/);
  },

  async function deploysOnlyOnceItIsConfirmed() {
    await click("Deploy…");
    await sees("dialog", "would swap a stage");
    await answer("in place of revision 1", "Cancel");
    assert.equal(await revision(), 1);
    await click("Deploy…");
    await answer("version=2", "Deploy");
    await sees(".file .news.good", "Deployed, as revision 2");
    await sees(".file h2", "Revision 2");
    await sees(".file .rehearsal", "The pipeline has changed since");
    await loses(".file .badge");
  },

  async function warnsOfADeployThatCameBetween() {
    await edit("version=2", "version=mine");
    await deployBehindItsBack("'100ms'", "'200ms'");
    await sees(".file .notice.warn", "You began with revision 2, and 3 has come since");
    await click("Deploy…");
    await sees("dialog del", "200ms");
    await answer("may undo that", "Cancel");
    await click("Discard edits…");
    await answer("Discard your edits?", "Discard");
    await becomes(async () => /200ms.*version=2/s.test(await editor.inputValue()), true);
  },

  async function rollsBackOnlyWhatItShowed() {
    await button("Roll back…").dblclick();
    await sees("dialog", "would drain the pipeline");
    assert.deepEqual(await texts("dialog :is(ins, del)"), ["-commit.interval = '200ms'", "+commit.interval = '100ms'"]);
    await shoot("roll-back");
    await deployBehindItsBack("'200ms'", "'300ms'");
    await answer("from revision 3 to 2", "Roll back");
    await sees(".header .news.bad", "revision");
    assert.equal(await revision(), 4);
  },

  async function rollsBackToARevisionOfTheHistory() {
    await follow("History");
    await sees(".history li:first-child", "current");
    await find(".history li", "revision 2").getByText("Difference").click();
    await sees(".history ins", markup);
    await click("Roll back to 1…");
    await answer("from revision 4 to 1", "Roll back");
    await sees(".history .news.good", "Rolled back to revision 1, as revision 5");
    await sees(".history li:first-child", /rollback.*revision 5.*by ci/is);
    await sees(".history ins", markup);
    await shoot("history");
    assert.ok(!(await page.content()).includes(credential));
  },

  async function saysThatADeployUndoesASwap() {
    await api("POST", `pipelines/${pipeline}/swap?jq=.`, deployer);
    await follow("File");
    await sees(".file .notice.warn", "A swap has changed mark");
    await click("Deploy…");
    await sees("dialog del", "is swapped to");
    await answer("in place of revision 6", "Deploy");
    await sees(".file .news.good", "as revision 7");
  },

  async function offersNothingThatWouldBeRefused() {
    assert.deepEqual(await offers(viewer, pipeline), { top: [], Overview: [], Plugins: [], History: [] });
    assert.equal(await find("#who").innerText(), "acme · support · viewer");
    assert.deepEqual(await offers(operator, pipeline), {
      top: ["Pause"],
      Overview: ["Sample"],
      Plugins: [],
      History: [],
    });
    assert.deepEqual(await offers(watched.token, watched.pipeline), {
      top: ["Pause"],
      Overview: [],
      Plugins: ["Rehearse"],
      File: [],
      History: [],
    });
    await follow("File");
    await sees(".file .notice", "watched folder");
    assert.equal(await editor.isEditable(), false);
  },
);
