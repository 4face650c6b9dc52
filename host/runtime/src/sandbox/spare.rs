//! Keeps a configured instance ready, so that a fresh one seldom keeps records waiting.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use super::instance::Instance;
use super::recipe::Recipe;
use crate::batch::Stream;
use crate::invalid;

/// The source of one plugin's instances, which all of its copies share.
pub(super) struct Spares {
    pub(super) recipe: Arc<Recipe>,
    pub(super) streams: Arc<[Stream]>,
    pub(super) is_packed: bool,
    next: Mutex<Option<Spare>>,
}

enum Spare {
    First(Box<Instance>),
    /// The thread ends as soon as the instance is made.
    Ordered(JoinHandle<anyhow::Result<Instance>>),
}

impl Spares {
    /// Makes the first instance, whose streams every later one must declare too.
    pub(super) fn new(recipe: Recipe) -> anyhow::Result<Self> {
        let first = Box::new(Instance::new(&recipe)?);
        let (streams, is_packed) = (Arc::clone(&first.streams), first.is_packed());
        Ok(Self { recipe: Arc::new(recipe), streams, is_packed, next: Mutex::new(Some(Spare::First(first))) })
    }

    /// Takes the spare, and has another made.
    pub(super) fn take(&self) -> anyhow::Result<Instance> {
        let recipe = Arc::clone(&self.recipe);
        let order = thread::Builder::new().name("spout-spare".into()).spawn(move || Instance::new(&recipe));
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = std::mem::replace(&mut *next, order.ok().map(Spare::Ordered));
        drop(next);
        let mut instance = match spare {
            Some(Spare::First(instance)) => *instance,
            Some(Spare::Ordered(thread)) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            None => Instance::new(&self.recipe)?,
        };
        if instance.streams != self.streams {
            return Err(invalid!("a new instance declared other streams than the first: they must never change"));
        }
        instance.streams = Arc::clone(&self.streams);
        Ok(instance)
    }
}
