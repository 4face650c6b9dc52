//! Keeps a configured instance ready, so that a fresh one seldom keeps records waiting.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::fault::NoRoom;
use super::instance::Instance;
use super::instance_config::InstanceConfig;
use crate::batch::Stream;
use crate::invalid;

/// The source of one plugin's instances, which all of its copies share.
pub(super) struct Spares {
    pub(super) config: Arc<InstanceConfig>,
    pub(super) streams: Arc<[Stream]>,
    pub(super) is_packed: bool,
    slot: Mutex<SpareSlot>,
}

struct SpareSlot {
    spare: Option<Spare>,
    /// Whether a spare that is taken is replaced.
    is_refilled: bool,
}

enum Spare {
    First(Box<Instance>),
    /// A thread that makes the instance, and then ends.
    Background(JoinHandle<anyhow::Result<Instance>>),
}

impl Spares {
    /// Makes the first instance, whose streams every later one must declare too.
    pub(super) fn new(config: InstanceConfig) -> anyhow::Result<Self> {
        let first = Box::new(Instance::new(&config)?);
        let streams = Arc::clone(&first.streams);
        let is_packed = first.is_packed();
        let slot = Mutex::new(SpareSlot { spare: Some(Spare::First(first)), is_refilled: true });
        Ok(Self { config: Arc::new(config), streams, is_packed, slot })
    }

    /// Takes the spare, and has another made.
    pub(super) fn take(&self) -> anyhow::Result<Instance> {
        let mut slot = self.slot.lock();
        let next = if slot.is_refilled { self.start_spare() } else { None };
        let spare = std::mem::replace(&mut slot.spare, next);
        drop(slot);
        let mut instance = match spare {
            Some(Spare::First(instance)) => *instance,
            Some(Spare::Background(thread)) => {
                match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    // There may be room by now.
                    Err(error) if error.is::<NoRoom>() => Instance::new(&self.config)?,
                    made => made?,
                }
            }
            None => Instance::new(&self.config)?,
        };
        if instance.streams != self.streams {
            return Err(invalid!("a new instance declared other streams than the first: they must never change"));
        }
        instance.streams = Arc::clone(&self.streams);
        Ok(instance)
    }

    /// Sets whether to keep a spare. A spare that is not wanted is dropped.
    pub(super) fn keep(&self, wanted: bool) {
        let mut slot = self.slot.lock();
        slot.is_refilled = wanted;
        if !wanted {
            slot.spare = None;
        }
    }

    fn start_spare(&self) -> Option<Spare> {
        let config = self.config.meter.affords_spare().then(|| Arc::clone(&self.config))?;
        thread::Builder::new()
            .name("spout-spare".into())
            .spawn(move || Instance::new(&config))
            .ok()
            .map(Spare::Background)
    }
}
