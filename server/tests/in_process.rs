//! What shows only from inside. The server runs in this process, under an allocator that counts its
//! worker's calls and a log that can panic.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use hopwire::config::Config;
use hopwire_rigs::{Port, wait_until};
use parking_lot::{Mutex, MutexGuard};
use tempfile::TempDir;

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

/// The address and the data folder of the one server, for one test at a time.
fn server() -> MutexGuard<'static, (Port, TempDir)> {
    static SERVER: LazyLock<Mutex<(Port, TempDir)>> = LazyLock::new(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let port = Port::reserve();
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
        Mutex::new((port, folder))
    });
    SERVER.lock()
}

#[track_caller]
fn ask(mut stream: &TcpStream, request: &str, status: &str) {
    let mut answer = [0; 1024];
    stream.write_all(request.as_bytes()).unwrap();
    let length = stream.read(&mut answer).unwrap();
    assert!(
        answer.starts_with(status.as_bytes()),
        "{}",
        String::from_utf8_lossy(&answer[..length])
    );
}

#[test]
fn a_panic_costs_one_connection() {
    const VISIT: &str = "GET /none HTTP/1.1\r\nHost: h\r\n";
    let on_a_worker = || {
        assert_ne!(
            std::thread::current().name(),
            Some("worker-0"),
            "a planted panic"
        );
        std::io::sink()
    };
    let (port, _) = &*server();
    let connect = || TcpStream::connect(port.address()).unwrap();
    let bystander = connect();
    ask(&bystander, &format!("{VISIT}\r\n"), "HTTP/1.1 404");
    tracing_subscriber::fmt().with_writer(on_a_worker).init();
    // The worker logs a warning about this header.
    let trap = "GET /healthz HTTP/1.1\r\nHost: h\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n";
    ask(&connect(), trap, "HTTP/1.1 500");
    for stream in [bystander, connect()] {
        ask(&stream, &format!("{VISIT}\r\n"), "HTTP/1.1 404");
    }
}

#[test]
fn a_redirect_from_memory_allocates_nothing() {
    let (port, folder) = &*server();
    let stream = TcpStream::connect(port.address()).unwrap();
    let ask = |request: &str, status: &str| ask(&stream, request, status);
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
