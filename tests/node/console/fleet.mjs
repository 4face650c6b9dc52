// A fleet of two, of which one server falls behind, and then hangs.

import {
  answer,
  becomes,
  button,
  click,
  cue,
  field,
  follow,
  loses,
  play,
  sees,
  shoot,
  signIn,
  texts,
  world,
} from "./browser.mjs";

const { token, pipeline, forbidden } = world;
const column = (number) => texts(`.fleet td:nth-child(${number})`);

await play(
  async function listsTheServers() {
    await signIn(token);
    await becomes(() => texts(".servers strong"), ["a", "b"]);
    await sees(".servers li", /a.*live.*this one/s);
    await follow(pipeline);
    await becomes(() => column(4), ["2", "2"]);
    await becomes(() => column(3), ["1", "1"]);
    await sees(".partitions .name", "on b");
    await sees(".log > div", /b started/);
  },

  async function doesNotCallADeployThatOneServerLacksASuccess() {
    await follow("File");
    await sees(".file h2", "Revision 1");
    await field("The pipeline's text").fill(forbidden);
    await click("Deploy…");
    await answer("in place of revision 1", "Deploy");
    await sees(".file .news.warn", /as revision 2\. Server b has not followed: /);
    await follow("Overview");
    await sees(".fleet .reason");
    await loses(".header .state.good");
    await shoot("fleet");
    await follow("File");
    await cue("let b write");
    await becomes(() => texts(".file .news.good p"), ["Deployed, as revision 2."]);
    await sees(".header .state", "running");
  },

  async function showsAServerThatDoesNotAnswer() {
    await follow("Overview");
    await sees(".partitions .name", "on b");
    await cue("freeze b");
    await follow("← Pipelines");
    await sees(".servers li", /b.*silent/s);
    await sees(".pipelines .why", "server b is silent, and no other reads 2 of the 4 partitions");
    await button("In trouble 1").waitFor();
    await shoot("fleet-list");
  },
);
