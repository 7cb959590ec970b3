//! One gRPC call on a new connection.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use ureq::http::Request;

use crate::api::{Api, CALL_TIMEOUT};

/// Takes a percent-encoded message. Gives the status, and the answer's message or else its complaint.
pub fn call(api: &Api, at: SocketAddr, method: &str, escaped: &str) -> Result<(i32, Vec<u8>)> {
    let request = Request::post(format!("http://{at}/hopwire.v1.Links/{method}"))
        .header("authorization", api.authorization())
        .header("content-type", "application/grpc")
        .body(())?;
    let message = Vec::from_iter(percent_decode_str(escaped));
    let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    let exchange = async {
        let socket = TcpStream::connect(at).await?;
        socket.set_nodelay(true)?;
        let (client, connection) = h2::client::handshake(socket).await?;
        tokio::spawn(connection);
        let (response, mut stream) = client.ready().await?.send_request(request, false)?;
        stream.send_data(Bytes::from(frame), true)?;
        let (head, mut stream) = response.await?.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = stream.data().await.transpose()? {
            stream.flow_control().release_capacity(chunk.len())?;
            body.extend(chunk);
        }
        // A refusal has no trailers, and its status is in the head.
        let end = stream.trailers().await?.unwrap_or(head.headers);
        let status = end.get("grpc-status").context("the answer has no status")?;
        body.extend(end.get("grpc-message").map_or(&[][..], |it| it.as_bytes()));
        Ok((status.to_str()?.parse()?, body))
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    runtime.block_on(async { tokio::time::timeout(CALL_TIMEOUT, exchange).await? })
}
