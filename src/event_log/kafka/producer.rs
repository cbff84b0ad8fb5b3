//! Appending to a topic.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode},
    producer::{FutureProducer, FutureRecord, Producer as _},
};

use super::client::{self, KafkaSettings, LoggingContext, PRODUCER, make_unavailable_error};
use crate::event_log::{LogError, Offset};

type Client = Arc<FutureProducer<LoggingContext>>;

#[derive(Default)]
pub(super) struct Producer(Mutex<Option<Client>>);

impl Producer {
    pub async fn send_record(
        &self,
        settings: &KafkaSettings,
        message: FutureRecord<'_, [u8], [u8]>,
    ) -> Result<Offset, LogError> {
        let client = self.get_client(settings)?;
        let report = match client.send_result(message).map_err(|(error, _)| error) {
            Ok(delivery) => {
                delivery.await.map_err(make_unavailable_error)?.map_err(|(error, _)| error)
            }
            Err(error) => Err(error),
        };
        match report {
            // A report can be `Ok` with a negative offset for a record that was never written.
            Ok(delivery) => (delivery.offset.try_into())
                .map_err(|_| make_unavailable_error("the broker reported no offset")),
            Err(error) => {
                self.discard_if_failed(client);
                Err(classify_error(&error))
            }
        }
    }

    fn get_client(&self, settings: &KafkaSettings) -> Result<Client, LogError> {
        let mut current = self.0.lock();
        let client = match current.take() {
            Some(client) => client,
            None => Arc::new(client::create_client(&settings.build_config(&PRODUCER))?),
        };
        Ok(Arc::clone(current.insert(client)))
    }

    /// After a fatal error a producer fails every send.
    fn discard_if_failed(&self, client: Client) {
        if client.client().fatal_error().is_some() {
            self.0.lock().take_if(|current| Arc::ptr_eq(current, &client));
            tokio::task::spawn_blocking(move || drop(client));
        }
    }
}

fn classify_error(error: &KafkaError) -> LogError {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::MessageSizeTooLarge) => LogError::Fatal(
            "the topic rejects a record as too large: max.message.bytes must be 1000000 or more"
                .into(),
        ),
        _ => make_unavailable_error(error),
    }
}
