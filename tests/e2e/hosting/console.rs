//! The web console, in headless Chromium. tests/node/console.mjs does the clicking; this is the world that it sees.

use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::json;
use spouthost_tests::*;

use crate::support::tenants::{ACME, GLOBEX, deploy, two_tenants};

const MARKUP: &str = r#"<img src=x onerror="document.title='owned'"><b id="owned">"#;

#[test]
fn an_operator_can_do_everything_and_markup_stays_text() {
    let (server, kafka) = (two_tenants(), Kafka::shared());
    let (input, idle, letters) = (kafka.topic(4), kafka.topic(1), kafka.topic(1));
    input.fill(40);
    input.produce([Record::new(format!("{MARKUP} !quote")).partition(3)]);
    let name = deploy(&server, ACME, &input, &format!("dead_letter.topic = '{letters}'\nretry.give_up = 'stop'"));
    let other = deploy(&server, GLOBEX, &idle, "");
    let world = json!({
        "url": server.url(),
        "acme": { "token": ACME, "pipeline": name },
        "globex": { "token": GLOBEX, "pipeline": other },
        "admin": ADMIN_TOKEN,
        "markup": MARKUP,
        "candidate": plugin("passthrough"),
        "screenshots": root().join("target/console"),
    });

    let browser = Spout::spawn(Command::new("node").arg(root().join("tests/node/console.mjs")).arg(world.to_string()));
    let producer = kafka.producer(&[]);
    // The script's own waits have deadlines.
    while browser.is_running() {
        let values = [MARKUP.to_owned(), format!("{MARKUP} !filter")];
        producer.send(&input, (0..8).map(|n| Record::new(&values[n / 4]).key(MARKUP).partition(n as i32 % 4)));
        thread::sleep(Duration::from_millis(200));
    }
    browser.succeeds();
    assert_eq!(letters.values(), [format!("{MARKUP} !quote")]);
}
