//! The markers that make the plugin fail or misbehave.

use std::hint::black_box;
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use spouthost_sdk::Error;

/// `!word` or `!word:number`.
#[derive(Clone, Copy)]
pub(crate) struct Marker<'a> {
    pub(crate) word: &'a str,
    pub(crate) number: Option<usize>,
    value: &'a [u8],
}

impl<'a> Marker<'a> {
    pub(crate) fn find(value: &'a [u8]) -> Option<Self> {
        let rest = &value[value.iter().position(|&byte| byte == b'!')? + 1..];
        let marker = rest.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b':').next()?;
        let mut parts = str::from_utf8(marker).ok()?.split(':');
        Some(Self { word: parts.next()?, number: parts.next().and_then(|number| number.parse().ok()), value })
    }

    pub(crate) fn obey(self, attempt: u32, file: &str) -> Result<(), Error> {
        let message = format!("marked {}", self.word);
        let number = self.number.unwrap_or(usize::MAX);
        match self.word {
            "invalid" => return Err(Error::Invalid(message)),
            "hold" => return Err(Error::Hold(message)),
            "retry" if (attempt as usize) < number => return Err(Error::Retry(message)),
            "reach" if reaches_out(file, number as u16) => return Err(Error::Invalid(message)),
            "quote" => {
                let value = String::from_utf8_lossy(self.value);
                println!("{value}");
                return Err(Error::Invalid(value.into()));
            }
            "panic" => panic!("{message}"),
            "loop" => loop {
                black_box(());
            },
            "recurse" => recurse(),
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "exit" => std::process::exit(0),
            "spin" => spin(Duration::from_millis(number as u64)),
            "allocate" => drop(black_box(Vec::<u8>::with_capacity(number))),
            "log" => (0..number).for_each(|line| println!("line {line} \x1b[31m")),
            _ => {}
        }
        Ok(())
    }
}

fn reaches_out(file: &str, port: u16) -> bool {
    std::env::vars_os().next().is_some()
        || std::fs::read(file).is_ok()
        || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

fn recurse() {
    if black_box(true) {
        recurse();
    }
    black_box(());
}

fn spin(duration: Duration) {
    let started = Instant::now();
    while started.elapsed() < duration {}
}
