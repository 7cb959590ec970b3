//! What every call passes before its message is decoded: the checks and the budget of the HTTP API.

use std::convert::Infallible;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hopwire_core::{ErrorKind, Result};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::server::TcpConnectInfo;
use tower::{Service, ServiceExt};

use super::proto::links_server::LinksServer;
use crate::problem::Problem;
use crate::{Front, budget};

/// A flag and the length, before each message.
const PREFIX_BYTES: usize = 5;

type Links = LinksServer<super::Calls>;

#[derive(Clone)]
pub(super) struct Gate {
    pub front: &'static Front,
    pub links: Links,
}

fn key_of(headers: &HeaderMap) -> Option<&[u8]> {
    let value = |name| headers.get(name).map(|value| value.as_bytes());
    value("x-api-key").or_else(|| crate::http::bearer(value("authorization")?))
}

impl Gate {
    async fn pass(self, request: Request<Body>) -> Result<Response<Body>, Problem> {
        let (front, (mut head, body)) = (self.front, request.into_parts());
        let connection = head.extensions.get::<TcpConnectInfo>();
        if let Some(peer) = connection.and_then(TcpConnectInfo::remote_addr) {
            front
                .service
                .access
                .admit_address(|| peer.ip().to_canonical())?;
        }
        // Before the message is read, so that no stranger can make the server hold a large one.
        let caller = front.service.access.admit(key_of(&head.headers)).await?;
        head.extensions.insert(caller);
        let turn = front.budget.call(true)?;
        let late = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "the message did not arrive in time",
            )
        };
        let message = tokio::time::timeout(front.settings.body_timeout, read_message(front, body));
        let mut message = message.await.map_err(late)??;
        let _share = front.budget.work_on(&message.bytes).await;
        let whole = Full::new(Bytes::from(std::mem::take(&mut message.bytes)));
        let Ok(answer) = self.links.oneshot(Request::from_parts(head, whole)).await;
        // A client that does not read its answer goes on holding its place and its room.
        let held = (turn, message);
        Ok(answer.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _held = &held;
                frame
            }))
        }))
    }
}

async fn read_message(front: &'static Front, mut body: Body) -> Result<budget::Body> {
    let mut message = budget::Body::default();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| ErrorKind::Invalid.because("the message was cut short"))?;
        let Some(data) = frame.data_ref() else {
            continue;
        };
        message.bytes.extend_from_slice(data);
        // Room for all of it is taken at once, or many half messages could use up the budget.
        let stated = message.bytes.first_chunk::<PREFIX_BYTES>();
        let stated = stated.map_or(0, |&[_, length @ ..]| u32::from_be_bytes(length) as usize);
        let length = message.bytes.len().max(PREFIX_BYTES + stated);
        front.budget.grow(&mut message, length, &Ok(()))?;
    }
    Ok(message)
}

impl Service<Request<Body>> for Gate {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let passing = self.clone().pass(request);
        let refusal = |problem| Status::from(problem).into_http();
        Box::pin(async move { Ok(passing.await.unwrap_or_else(refusal)) })
    }
}

impl NamedService for Gate {
    const NAME: &'static str = Links::NAME;
}
