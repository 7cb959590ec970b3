//! The floor: a monoio server that answers everything with one canned redirect. What it costs
//! is the kernel's and the runtime's, so no real server on monoio can be faster.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use memchr::memmem::Finder;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, LegacyDriver, RuntimeBuilder};

const HEAD_END: &[u8] = b"\r\n\r\n";

#[derive(clap::Args)]
pub struct Floor {
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long)]
    location: String,
}

impl Floor {
    pub fn run(&self) -> Result<()> {
        let mut ring = io_uring::IoUring::builder();
        ring.setup_coop_taskrun().setup_single_issuer();
        let runtime = RuntimeBuilder::<IoUringDriver>::new().uring_builder(ring);
        match runtime.build() {
            Ok(mut runtime) => runtime.block_on(self.serve()),
            Err(_) => RuntimeBuilder::<LegacyDriver>::new()
                .build()?
                .block_on(self.serve()),
        }
    }

    async fn serve(&self) -> Result<()> {
        let reply: Rc<str> = Rc::from(format!(
            "HTTP/1.1 302 Found\r\nLocation: {}\r\nCache-Control: no-store\r\n\
             Content-Length: 0\r\nDate: {}\r\n\r\n",
            self.location,
            httpdate::fmt_http_date(SystemTime::now()),
        ));
        let listener = TcpListener::bind(self.listen)?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            monoio::spawn(answer(stream, reply.clone()));
        }
    }
}

async fn answer(mut stream: TcpStream, reply: Rc<str>) {
    let head_end = Finder::new(HEAD_END);
    let (mut input, mut output) = (Vec::with_capacity(16 << 10), Vec::new());
    // The start of a request that one read did not finish.
    let mut partial = Vec::new();
    loop {
        let read;
        (read, input) = stream.read(input).await;
        if !matches!(read, Ok(1..)) {
            return;
        }
        if !partial.is_empty() {
            input.splice(..0, partial.drain(..));
        }
        let mut used = 0;
        for at in head_end.find_iter(&input) {
            output.extend_from_slice(reply.as_bytes());
            used = at + HEAD_END.len();
        }
        partial.extend_from_slice(&input[used..]);
        let written;
        (written, output) = stream.write_all(output).await;
        if written.is_err() {
            return;
        }
        output.clear();
    }
}
