//! A thread that exists only while it has messages. A server has thousands of pipelines, and most are idle.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

/// Serves messages in order. Its work is dropped with it, once the messages that were sent are served.
pub struct OnDemandThread<T> {
    name: &'static str,
    stack_bytes: Option<usize>,
    sender: Sender<T>,
    state: Arc<Mutex<State<T>>>,
}

type Serve<T> = Box<dyn FnMut(&Receiver<T>) -> ControlFlow<()> + Send>;

struct State<T> {
    /// These are taken by the thread while it runs, and for good when it breaks or panics.
    inbox: Option<Receiver<T>>,
    serve: Option<Serve<T>>,
    is_starting: bool,
}

impl<T: Send + 'static> OnDemandThread<T> {
    /// Messages wait until it is told how to [`serve`](Self::serve) them.
    pub fn new(name: &'static str, stack_bytes: Option<usize>) -> Self {
        let (sender, inbox) = crossbeam_channel::unbounded();
        let state = State { inbox: Some(inbox), serve: None, is_starting: false };
        Self { name, stack_bytes, sender, state: Arc::new(Mutex::new(state)) }
    }

    /// `serve` takes messages until it has been idle for a while, and is called again for later ones unless it breaks.
    pub fn serve(&self, mut serve: impl FnMut(&Receiver<T>) -> ControlFlow<()> + Send + 'static) {
        let span = tracing::Span::current();
        self.state.lock().serve = Some(Box::new(move |inbox| span.in_scope(|| serve(inbox))));
    }

    /// Fails if the work has ended, or has no thread. In the second case the message waits for the next one.
    pub fn send(&self, message: T) -> io::Result<()> {
        self.sender.send(message).map_err(|_| io::Error::other("the thread has ended"))?;
        self.start()
    }

    /// Starts the thread, unless it runs.
    pub fn start(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.serve.is_some() && !state.is_starting {
            let shared = self.state.clone();
            let thread = self.stack_bytes.into_iter().fold(thread::Builder::new(), thread::Builder::stack_size);
            thread.name(self.name.into()).spawn(move || run(&shared))?;
            state.is_starting = true;
        }
        Ok(())
    }
}

fn run<T>(shared: &Mutex<State<T>>) {
    let mut state = shared.lock();
    state.is_starting = false;
    let Some((inbox, mut serve)) = state.inbox.take().zip(state.serve.take()) else { return };
    drop(state);
    while serve(&inbox).is_continue() {
        // A sender takes the lock after its message is in, so either it or this thread sees that there is work.
        let mut state = shared.lock();
        if inbox.is_empty() {
            (state.inbox, state.serve) = (Some(inbox), Some(serve));
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_message_is_missed_while_threads_come_and_go() {
        let (served, results) = crossbeam_channel::unbounded();
        let thread = OnDemandThread::new("test", None);
        thread.serve(move |inbox| {
            inbox.try_iter().for_each(|number| served.send((number, thread::current().id())).unwrap());
            ControlFlow::Continue(())
        });
        let threads = (0..2000).map(|number| {
            thread.send(number).unwrap();
            let (served, thread) = results.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
            assert_eq!(served, number);
            thread
        });
        assert!(HashSet::<_>::from_iter(threads).len() > 1);
    }
}
