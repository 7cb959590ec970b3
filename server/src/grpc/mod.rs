//! The gRPC interface: the operations and keys of the HTTP API, in another envelope.

mod gate;
mod messages;

/// Generated from `proto/hopwire.proto`, with a client.
pub mod proto {
    tonic::include_proto!("hopwire.v1");
}

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use hopwire_core::Code;
use http::StatusCode;
use prost::Message;

use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use gate::{Gate, key_of};
use proto::batch_result::Result as Item;
use proto::links_server::{Links, LinksServer};

use crate::api::create::{self, MOST_LINKS};
use crate::api::{self, LinkView, Repeatable, Right};
use crate::node::Node;
use crate::pool::Slot;
use crate::problem::Problem;
use crate::registry::Caller;

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hopwire.descriptors"));
const CALLS_A_CONNECTION: u32 = 256;

/// Binds the port, and returns what serves it until the node stops and its calls have ended.
pub fn listen(
    node: &'static Node,
    address: SocketAddr,
) -> anyhow::Result<impl Future<Output = ()>> {
    let incoming = TcpIncoming::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another --grpc-listen"))?;
    tracing::info!("gRPC is on {}", incoming.local_addr()?);
    let links =
        LinksServer::new(Service(node)).max_decoding_message_size(node.settings().max_body_size);
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .build_v1()?;
    let server = Server::builder()
        .max_concurrent_streams(CALLS_A_CONNECTION)
        .http2_keepalive_interval(Some(Duration::from_secs(60)))
        .add_service(Gate { node, links })
        .add_service(reflection)
        .serve_with_incoming_shutdown(incoming.with_nodelay(Some(true)), node.tasks.stopping());
    Ok(async {
        server
            .await
            .unwrap_or_else(|error| tracing::error!("gRPC has stopped: {error}"))
    })
}

struct Service(&'static Node);

impl Service {
    async fn admit<T>(&self, request: &Request<T>, right: Right) -> Result<Caller, Problem> {
        api::admit(self.0, key_of(request.metadata().as_ref()), right).await
    }

    async fn create_all(
        &self,
        request: Request<proto::NewLinks>,
    ) -> Result<Vec<Result<proto::Link, Problem>>, Problem> {
        let caller = self.admit(&request, Right::Create).await?;
        let (metadata, _, message) = request.into_parts();
        if message.links.len() > MOST_LINKS {
            return Err(Problem::bad_field(
                "links",
                format_args!("takes at most {MOST_LINKS} items"),
            ));
        }
        let key = metadata.get("idempotency-key").map(|key| key.as_bytes());
        let body = key.map(|_| message.encode_to_vec()).unwrap_or_default();
        let repeatable = key.map(|key| Repeatable { key, body: &body });
        let links = Vec::from_iter(message.links.into_iter().map(messages::new_link));
        let outcomes = create::many(self.0, caller, repeatable, links).await?;
        let link = |(view, is_new): (LinkView<'_>, bool)| proto::Link {
            reused: !is_new,
            ..view.into()
        };
        let results = LinkView::of_outcomes(self.0, caller, &outcomes).await;
        Ok(results.map(|result| result.map(link)).collect())
    }
}

#[tonic::async_trait]
impl Links for Service {
    async fn create(
        &self,
        request: Request<proto::NewLink>,
    ) -> Result<Response<proto::Link>, Status> {
        let request = request.map(|link| proto::NewLinks { links: vec![link] });
        Ok(self.create_all(request).await?.remove(0)?.into())
    }

    async fn create_batch(
        &self,
        request: Request<proto::NewLinks>,
    ) -> Result<Response<proto::BatchResults>, Status> {
        let item = |result: Result<proto::Link, Problem>| match result {
            Ok(link) => Item::Link(link.into()),
            Err(problem) => Item::Problem(proto::Problem {
                status: problem.status().as_u16().into(),
                detail: problem.detail.into(),
            }),
        };
        let results =
            self.create_all(request)
                .await?
                .into_iter()
                .map(|result| proto::BatchResult {
                    result: Some(item(result)),
                });
        Ok(proto::BatchResults {
            results: results.collect(),
        }
        .into())
    }

    async fn get(
        &self,
        request: Request<proto::GetRequest>,
    ) -> Result<Response<proto::Link>, Status> {
        let (caller, wanted) = (self.admit(&request, Right::Read).await?, request.get_ref());
        let key = self
            .0
            .key_named(wanted.domain.as_deref(), &wanted.code)
            .await?;
        let link = api::links::find_link(self.0, caller, &key).await?;
        Ok(Response::new(LinkView::one(self.0, &link).await.into()))
    }

    async fn acquire(
        &self,
        request: Request<proto::AcquireRequest>,
    ) -> Result<Response<proto::Codes>, Status> {
        self.admit(&request, Right::Create).await?;
        let proto::AcquireRequest { count, pool } = request.into_inner();
        let query = api::pool::CountQuery {
            pool,
            count: count.map(|count| count as usize),
        };
        let codes = query.acquire(self.0, Slot::Background).await?;
        Ok(proto::Codes {
            codes: codes.iter().map(Code::to_string).collect(),
        }
        .into())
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
        Self::new(code, problem.detail)
    }
}
