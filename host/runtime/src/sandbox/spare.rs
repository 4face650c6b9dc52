//! Keeps a configured instance ready, so that a fresh one seldom keeps records waiting.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::fault::NoRoom;
use super::instance::Instance;
use super::recipe::Recipe;
use crate::batch::Stream;
use crate::invalid;

/// The source of one plugin's instances, which all of its copies share.
pub(super) struct Spares {
    pub(super) recipe: Arc<Recipe>,
    pub(super) streams: Arc<[Stream]>,
    pub(super) is_packed: bool,
    shelf: Mutex<Shelf>,
}

struct Shelf {
    spare: Option<Spare>,
    is_restocked: bool,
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
        let shelf = Mutex::new(Shelf { spare: Some(Spare::First(first)), is_restocked: true });
        Ok(Self { recipe: Arc::new(recipe), streams, is_packed, shelf })
    }

    /// Takes the spare, and has another made.
    pub(super) fn take(&self) -> anyhow::Result<Instance> {
        let mut shelf = self.shelf.lock();
        let order = if shelf.is_restocked { self.order() } else { None };
        let spare = std::mem::replace(&mut shelf.spare, order);
        drop(shelf);
        let mut instance = match spare {
            Some(Spare::First(instance)) => *instance,
            Some(Spare::Ordered(thread)) => {
                match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    // There may be room by now.
                    Err(error) if error.is::<NoRoom>() => Instance::new(&self.recipe)?,
                    made => made?,
                }
            }
            None => Instance::new(&self.recipe)?,
        };
        if instance.streams != self.streams {
            return Err(invalid!("a new instance declared other streams than the first: they must never change"));
        }
        instance.streams = Arc::clone(&self.streams);
        Ok(instance)
    }

    /// Whether to keep a spare. One that is not wanted is dropped.
    pub(super) fn keep(&self, wanted: bool) {
        let mut shelf = self.shelf.lock();
        shelf.is_restocked = wanted;
        shelf.spare.take_if(|_| !wanted);
    }

    fn order(&self) -> Option<Spare> {
        let recipe = self.recipe.meter.affords_spare().then(|| Arc::clone(&self.recipe))?;
        thread::Builder::new().name("spout-spare".into()).spawn(move || Instance::new(&recipe)).ok().map(Spare::Ordered)
    }
}
