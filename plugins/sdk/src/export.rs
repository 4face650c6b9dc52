//! Joins an author's code to the component's exports. It is public only for the macros' sake.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::types::{self, ConsumerRecord, FieldValue, OutputStream, OutputTuple, TransformError};
use crate::bindings::{self, PackedGuest, RecordGuest};
use crate::layout::{self, Input, Item, NO_TIMESTAMP, write_blob, write_header};
use crate::output::Target;
use crate::{Error, Output, Record, Settings, Stream, TopicPattern, Transformer, state};

/// The exports of the transformer `T`.
pub struct TransformerExports<T>(PhantomData<T>);

/// The export of a topic provider.
pub fn create_pattern(
    settings: types::Settings,
    topics: &[String],
    provider: fn(&Settings, &[String]) -> Result<TopicPattern, String>,
) -> Result<bindings::TopicPattern, String> {
    let TopicPattern { include, exclude } = provider(&Settings(settings), topics)?;
    Ok(bindings::TopicPattern { include, exclude })
}

thread_local! {
    static PLUGIN: RefCell<Option<Box<dyn Plugin>>> = const { RefCell::new(None) };
}

impl<T: Transformer> RecordGuest for TransformerExports<T> {
    fn configure(settings: types::Settings) -> Result<Vec<OutputStream>, String> {
        let transformer = T::configure(&Settings(settings))?;
        let streams = transformer.streams();
        let declared = streams.iter().cloned().map(|Stream { name, fields }| OutputStream { name, fields }).collect();
        PLUGIN.set(Some(Box::new(Configured { transformer, streams })));
        Ok(declared)
    }

    fn transform(input: ConsumerRecord) -> Result<Vec<OutputTuple>, TransformError> {
        with_plugin(|plugin| plugin.typed(&input))
    }
}

impl<T: Transformer> PackedGuest for TransformerExports<T> {
    fn layout_version() -> u32 {
        layout::VERSION
    }

    fn transform_batch(batch: Vec<u8>) -> Vec<u8> {
        with_plugin(|plugin| plugin.packed(&batch))
    }
}

fn with_plugin<R>(call: impl FnOnce(&mut dyn Plugin) -> R) -> R {
    PLUGIN.with_borrow_mut(|plugin| call(plugin.as_deref_mut().expect("the host calls `configure` first")))
}

/// Hides the author's type, as a static cannot be generic. A batch costs one dynamic call, whatever its size.
trait Plugin {
    fn typed(&mut self, input: &ConsumerRecord) -> Result<Vec<OutputTuple>, TransformError>;
    fn packed(&mut self, batch: &[u8]) -> Vec<u8>;
}

struct Configured<T> {
    transformer: T,
    streams: Vec<Stream>,
}

impl<T: Transformer> Plugin for Configured<T> {
    fn typed(&mut self, input: &ConsumerRecord) -> Result<Vec<OutputTuple>, TransformError> {
        let mut headers = Vec::new();
        input.headers.iter().for_each(|header| write_header(&mut headers, &header.name, header.value.as_deref()));
        let attempt = input.attributes.iter().find_map(|(name, value)| match value {
            FieldValue::Integer(attempt) if name == "spout.attempt" => u32::try_from(*attempt).ok(),
            _ => None,
        });
        let record = Record {
            topic: &input.topic,
            partition: input.partition,
            offset: input.offset,
            timestamp: input.timestamp,
            key: input.key.as_deref(),
            value: input.value.as_deref(),
            attempt: attempt.unwrap_or(1),
            headers: &headers,
        };
        self.transformer.look_ahead([record].into_iter());
        state::note_record(None);
        let mut tuples = Vec::new();
        let mut out = Output::new(Target::Typed(&mut tuples), &self.streams, &record);
        match self.transformer.transform(record, &mut out) {
            Ok(()) => Ok(tuples),
            Err(Error::Invalid(message)) => Err(TransformError::Invalid(message)),
            Err(Error::Retry(message)) => Err(TransformError::Retry(message)),
            Err(Error::Hold(message)) => Err(TransformError::Hold(message)),
        }
    }

    fn packed(&mut self, batch: &[u8]) -> Vec<u8> {
        let mut input = Input(batch);
        let (partition, attempt, size_limit) = (input.u32() as i32, input.u32(), input.u32() as usize);
        let topic = str::from_utf8(input.blob()).expect("a topic's name is UTF-8");
        let mut answer = Vec::with_capacity(batch.len().min(size_limit));
        let mut records = PackedRecords { input, topic, partition, attempt };
        self.transformer.look_ahead(records.clone());
        let mut index = 0;
        while answer.len() <= size_limit
            && let Some(record) = records.next()
        {
            state::note_record(Some(index));
            let start = answer.len();
            let mut out = Output::new(Target::Packed(&mut answer), &self.streams, &record);
            if let Err(error) = self.transformer.transform(record, &mut out) {
                answer.truncate(start);
                write_error(&mut answer, error);
                break;
            }
            answer.push(Item::Done as u8);
            index += 1;
        }
        answer
    }
}

/// The records of a packed batch that have not been read.
#[derive(Clone)]
struct PackedRecords<'a> {
    input: Input<'a>,
    topic: &'a str,
    partition: i32,
    /// Only the first record can have had an earlier attempt.
    attempt: u32,
}

impl<'a> Iterator for PackedRecords<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        let Self { input, topic, partition, attempt } = self;
        if input.0.is_empty() {
            return None;
        }
        let (offset, timestamp) = (input.i64(), Some(input.i64()).filter(|&millis| millis != NO_TIMESTAMP));
        let (key, value, headers) = (input.optional_blob(), input.optional_blob(), input.blob());
        let attempt = std::mem::replace(attempt, 1);
        Some(Record { topic, partition: *partition, offset, timestamp, key, value, attempt, headers })
    }
}

#[cold]
fn write_error(answer: &mut Vec<u8>, error: Error) {
    let (item, message) = match error {
        Error::Invalid(message) => (Item::Invalid, message),
        Error::Retry(message) => (Item::Retry, message),
        Error::Hold(message) => (Item::Hold, message),
    };
    answer.push(item as u8);
    write_blob(answer, Some(message.as_bytes()));
}
