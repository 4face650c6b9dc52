//! A bounded run's progress bar, on a terminal.

use std::io::{IsTerminal, stderr};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use spouthost::Control;

const TEMPLATE: &str = "{wide_bar} {human_pos}/{human_len} records, {rate}/s, {eta} left";
const INTERVAL: Duration = Duration::from_millis(200);

/// The bar is hidden until a bounded run starts. Log lines are written above it.
pub(crate) static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Takes the bar away when it is dropped.
pub(crate) struct Shown;

pub(crate) fn show(control: Control) -> Shown {
    if stderr().is_terminal() {
        std::thread::spawn(move || {
            while let Some(progress) = control.status().ok().and_then(|status| status.progress) {
                if BAR.is_hidden() {
                    BAR.set_style(style());
                    BAR.set_draw_target(ProgressDrawTarget::stderr());
                    BAR.reset();
                }
                BAR.set_length(progress.total);
                BAR.set_position(progress.done);
                std::thread::sleep(INTERVAL);
            }
        });
    }
    Shown
}

fn style() -> ProgressStyle {
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{}", indicatif::HumanCount(state.per_sec() as u64));
    };
    ProgressStyle::with_template(TEMPLATE).expect("the template is valid").with_key("rate", rate)
}

impl Drop for Shown {
    fn drop(&mut self) {
        BAR.finish_and_clear();
    }
}
