//! A redirect from memory allocates nothing. The server runs in this process, under an allocator
//! that counts its worker's calls.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use hopwire::config::Config;
use hopwire_services::{Port, wait_until};

static WORKER: AtomicI32 = AtomicI32::new(0);
static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if rustix::thread::gettid().as_raw_nonzero().get() == WORKER.load(Relaxed) {
            ALLOCATIONS.fetch_add(1, Relaxed);
        }
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_redirect_from_memory_allocates_nothing() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    let flags = [
        format!("--listen={}", port.address()),
        format!("--data-dir={}", folder.path().display()),
        "--workers=1".into(),
    ];
    let config = Config::from_flags(flags.iter().map(String::as_str)).unwrap();
    std::thread::spawn(|| hopwire::serve::run(config).unwrap());
    wait_until("the listener", || {
        TcpStream::connect(port.address()).is_ok()
    });

    let mut stream = TcpStream::connect(port.address()).unwrap();
    let mut ask = |request: &str, status: &str| {
        let mut answer = [0; 1024];
        stream.write_all(request.as_bytes()).unwrap();
        let length = stream.read(&mut answer).unwrap();
        assert!(
            answer.starts_with(status.as_bytes()),
            "{}",
            String::from_utf8_lossy(&answer[..length])
        );
    };
    ask("GET /healthz HTTP/1.1\r\nHost: h\r\n\r\n", "HTTP/1.1 200");
    let key = std::env::var("HOPWIRE_ADMIN_KEY")
        .or_else(|_| std::fs::read_to_string(folder.path().join("admin.key")))
        .unwrap();
    let is_worker = |task: &std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name == "worker-0\n")
    };
    let worker = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .find(is_worker)
        .unwrap();
    WORKER.store(
        worker.file_name().to_str().unwrap().parse().unwrap(),
        Relaxed,
    );

    let body = r#"{"url": "example.com", "code": "a-code-too-long-to-be-inline-地图", "expires_at": "2999-01-01T00:00:00Z"}"#;
    ask(
        &format!(
            "POST /api/v1/links HTTP/1.1\r\nHost: h\r\nX-Api-Key: {}\r\nContent-Length: {}\r\n\r\n{body}",
            key.trim(),
            body.len()
        ),
        "HTTP/1.1 201",
    );
    assert!(
        ALLOCATIONS.swap(0, Relaxed) > 0,
        "the counter should see a create"
    );

    let visit = "GET /a-code-too-long-to-be-inline-%E5%9C%B0%E5%9B%BE HTTP/1.1\r\nHost: h\r\nUser-Agent: Mozilla/5.0\r\n\r\n";
    // The worker's ticks allocate a little, so the quietest run shows the redirects alone.
    let runs = (0..50).map(|_| {
        (0..10).for_each(|_| ask(visit, "HTTP/1.1 302"));
        ALLOCATIONS.swap(0, Relaxed)
    });
    assert_eq!(runs.min(), Some(0));
}
