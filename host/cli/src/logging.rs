//! Logs go to stderr, as stdout is for tuples. `RUST_LOG` sets their levels, by module.

use std::fmt;
use std::io::{self, IsTerminal, Write, stderr};

use clap::{Args, ValueEnum};
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

#[derive(Args)]
pub(crate) struct LogArgs {
    /// How the log on stderr is written. RUST_LOG sets its levels
    #[arg(long, global = true, value_name = "FORMAT", env = "SPOUT_LOG_FORMAT", hide_env_values = true)]
    #[arg(default_value = "text", ignore_case = true, help_heading = "Logging")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    pub(crate) fn init(&self) {
        let stderr = match self.log_format {
            LogFormat::Json => JsonLines.boxed(),
            LogFormat::Text => tracing_subscriber::fmt::layer()
                .with_writer(|| AboveBar)
                .with_ansi(stderr().is_terminal())
                .with_target(false)
                .log_internal_errors(false)
                .boxed(),
        };
        tracing_subscriber::registry().with(stderr.with_filter(filter())).with(spouthost_server::log::layer()).init();
    }

    /// Says why the command failed, whatever the levels.
    pub(crate) fn report_failure(&self, error: &anyhow::Error) {
        match self.log_format {
            LogFormat::Text => eprintln!("error: {error:#}"),
            LogFormat::Json => {
                let mut line = Fields::line("error", "spout");
                line.0.insert("message".into(), format!("{error:#}").into());
                line.write();
            }
        }
    }
}

pub(crate) fn filter() -> EnvFilter {
    EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy()
}

/// One flat object a line, with the fields of the event and of the spans that it is in.
struct JsonLines;

#[derive(Default)]
struct Fields(Map<String, Value>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let metadata = event.metadata();
        let mut line = Fields::line(&metadata.level().as_str().to_lowercase(), metadata.target());
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            line.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|fields| fields.0.clone()));
        }
        event.record(&mut line);
        line.write();
    }
}

impl Fields {
    fn line(level: &str, module: &str) -> Self {
        let time = format!("{:.6}", jiff::Timestamp::now());
        let fields = [("time", time.as_str()), ("level", level), ("module", module)];
        Self(fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn write(self) {
        let _ = AboveBar.write(format!("{}\n", Value::Object(self.0)).as_bytes());
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// Stderr, with the progress bar out of the way.
struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        crate::progress::BAR.suspend(|| stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
