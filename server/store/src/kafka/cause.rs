//! Why the brokers cannot be reached. A call itself only says that it timed out.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

/// The last failure of a client's connections, such as a wrong password.
#[derive(Clone, Default)]
pub struct Cause(Arc<Mutex<Option<String>>>);

impl Cause {
    pub fn explain(&self, error: &anyhow::Error) -> String {
        match &*self.0.lock() {
            Some(cause) => format!("{cause} ({error:#})"),
            None => format!("{error:#}"),
        }
    }
}

impl ClientContext for Cause {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        super::Logs.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That one follows each real cause, and names none.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for Cause {}

impl ProducerContext for Cause {
    type DeliveryOpaque = ();

    /// A message that fails also fails its transaction, which is where that is handled.
    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}
