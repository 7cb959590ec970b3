//! The gRPC interface: the actions and keys of the HTTP API, in another envelope.

mod gate;
mod messages;

/// Generated from `proto/hopwire.proto`, with a client.
pub mod proto {
    tonic::include_proto!("hopwire.v1");
}

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use gate::Gate;
use hopwire_core::pool::Slot;
use hopwire_core::{Caller, Code, Error, Result};
use hopwire_service::Service;
use hopwire_service::links::{LinkName, Repeatable, ShownLink};
use http::StatusCode;
use prost::Message;
use proto::batch_result::Result as Item;
use proto::links_server::{Links, LinksServer};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::Front;
use crate::problem::Problem;

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hopwire.descriptors"));
const CALLS_A_CONNECTION: u32 = 256;

/// Binds the port, and returns what serves it until the node stops and its calls have ended.
pub fn listen(
    front: &'static Front,
    address: SocketAddr,
) -> anyhow::Result<impl Future<Output = ()>> {
    let incoming = TcpIncoming::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another --grpc-listen"))?;
    tracing::info!("gRPC is on {}", incoming.local_addr()?);
    let links = LinksServer::new(Calls(front.service))
        .max_decoding_message_size(front.settings.max_body_size);
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .build_v1()?;
    let server = Server::builder()
        .max_concurrent_streams(CALLS_A_CONNECTION)
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .add_service(Gate { front, links })
        .add_service(reflection)
        .serve_with_incoming_shutdown(incoming.with_nodelay(Some(true)), front.tasks.stopping());
    Ok(async {
        server
            .await
            .unwrap_or_else(|error| tracing::error!("gRPC has stopped: {error}"))
    })
}

struct Calls(&'static Service);

/// As the gate has identified them.
fn caller_of<T>(request: &Request<T>) -> Result<Caller> {
    request
        .extensions()
        .get()
        .copied()
        .ok_or_else(Error::internal)
}

fn answer<T>(result: Result<T>) -> Result<Response<T>, Status> {
    result
        .map(Response::new)
        .map_err(|error| Problem::from(error).into())
}

impl Calls {
    async fn create_all(
        &self,
        request: Request<proto::NewLinks>,
    ) -> Result<Vec<Result<proto::Link>>> {
        let (caller, (metadata, _, message)) = (caller_of(&request)?, request.into_parts());
        let key = metadata.get("idempotency-key").map(|key| key.as_bytes());
        let body = key.map(|_| message.encode_to_vec()).unwrap_or_default();
        let repeatable = key.map(|key| Repeatable { key, body: &body });
        let links = Vec::from_iter(message.links.into_iter().map(messages::new_link));
        let results = self.0.links.create_all(&caller, links, repeatable).await?;
        let link = |made: ShownLink| proto::Link {
            reused: !made.is_new,
            ..made.into()
        };
        Ok(results.into_iter().map(|result| result.map(link)).collect())
    }
}

#[tonic::async_trait]
impl Links for Calls {
    async fn create(
        &self,
        request: Request<proto::NewLink>,
    ) -> Result<Response<proto::Link>, Status> {
        let request = request.map(|link| proto::NewLinks { links: vec![link] });
        answer(
            self.create_all(request)
                .await
                .and_then(|mut results| results.remove(0)),
        )
    }

    async fn create_batch(
        &self,
        request: Request<proto::NewLinks>,
    ) -> Result<Response<proto::BatchResults>, Status> {
        let item = |result: Result<proto::Link>| proto::BatchResult {
            result: Some(match result.map_err(Problem::from) {
                Ok(link) => Item::Link(link.into()),
                Err(problem) => Item::Problem(proto::Problem {
                    status: problem.status().as_u16().into(),
                    detail: problem.detail(),
                }),
            }),
        };
        let results = self.create_all(request).await;
        answer(results.map(|results| proto::BatchResults {
            results: results.into_iter().map(item).collect(),
        }))
    }

    async fn get(
        &self,
        request: Request<proto::GetRequest>,
    ) -> Result<Response<proto::Link>, Status> {
        let proto::GetRequest { code, domain } = request.get_ref();
        let name = LinkName {
            domain: domain.as_deref(),
            code,
        };
        let link = async { self.0.links.get(&caller_of(&request)?, name).await };
        answer(link.await.map(proto::Link::from))
    }

    async fn acquire(
        &self,
        request: Request<proto::AcquireRequest>,
    ) -> Result<Response<proto::Codes>, Status> {
        let proto::AcquireRequest { count, pool } = request.get_ref();
        let (pool, count) = (pool.as_deref(), count.map(|count| count as usize));
        let codes = async {
            self.0
                .pools
                .acquire(&caller_of(&request)?, Slot::Background, pool, count)
                .await
        };
        answer(codes.await.map(|codes| proto::Codes {
            codes: codes.iter().map(Code::to_string).collect(),
        }))
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let code = match problem.status() {
            StatusCode::BAD_REQUEST => tonic::Code::InvalidArgument,
            StatusCode::UNAUTHORIZED => tonic::Code::Unauthenticated,
            StatusCode::FORBIDDEN => tonic::Code::PermissionDenied,
            StatusCode::NOT_FOUND | StatusCode::GONE => tonic::Code::NotFound,
            StatusCode::CONFLICT => tonic::Code::AlreadyExists,
            StatusCode::UNPROCESSABLE_ENTITY => tonic::Code::FailedPrecondition,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::INSUFFICIENT_STORAGE => {
                tonic::Code::ResourceExhausted
            }
            StatusCode::PAYLOAD_TOO_LARGE => tonic::Code::OutOfRange,
            StatusCode::REQUEST_TIMEOUT => tonic::Code::DeadlineExceeded,
            StatusCode::SERVICE_UNAVAILABLE => tonic::Code::Unavailable,
            _ => tonic::Code::Internal,
        };
        Self::new(code, problem.detail())
    }
}
