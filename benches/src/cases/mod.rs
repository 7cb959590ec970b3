//! The cases, and the fixtures that they share.

mod clicks;
mod codes;
mod memory;
mod pools;
mod requests;
mod writes;

use std::sync::LazyLock;

use hopwire::config::Config;
use hopwire::node::Node;
use hopwire_base::leak;
use hopwire_core::Link;
use hopwire_core::code::{Alphabet, Encoder, Secret, Shape, Strategy};
use tokio::runtime::Runtime;

use crate::{Case, Entry};

const SECRET: Secret = Secret(*b"for the benches.");
const BROWSER: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36";

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("threads can be started"));

#[derive(Default)]
pub struct Entries(Vec<Entry>);

impl Entries {
    fn gated(&mut self, name: &str, operations: usize, case: impl FnOnce() -> Case + 'static) {
        self.0.push(Entry {
            name: name.into(),
            is_gated: true,
            operations,
            case: LazyLock::new(Box::new(case)),
        });
    }

    fn timed_only(&mut self, name: &str, operations: usize, case: impl FnOnce() -> Case + 'static) {
        self.gated(name, operations, case);
        self.0.last_mut().expect("it was just added").is_gated = false;
    }
}

pub fn all() -> Vec<Entry> {
    let mut entries = Entries::default();
    for add in [
        codes::add,
        pools::add,
        memory::add,
        requests::add,
        clicks::add,
        writes::add,
    ] {
        add(&mut entries);
    }
    entries.0
}

fn usual_shape() -> Shape {
    Shape::new(Alphabet::Base62, 7).expect("it is the default")
}

fn url(number: u64) -> String {
    format!("https://www.example.com/articles/2026/how-things-work?ref={number:012}")
}

/// Plain links with scrambled codes.
fn links(ids: std::ops::Range<u64>) -> Vec<Link> {
    let codes = Encoder::new(Strategy::Scrambled, usual_shape(), &SECRET, None).encode(ids.clone());
    ids.zip(codes.codes())
        .map(|(id, code)| Link::example(id, code, &url(id)))
        .collect()
}

/// A warm node in this process, without workers. Its pool has no background work, so a case
/// decides which tier holds codes.
fn node(flags: &[String]) -> &'static Node {
    // In the build folder, on a real disk. It is emptied by the next run.
    static FOLDER: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
        let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-nodes");
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder)
            .map(|()| folder)
            .expect("the build folder is writable")
    });
    let start = async {
        let folder = tempfile::tempdir_in(&*FOLDER)?.keep();
        let settings = folder.join("settings.toml");
        std::fs::write(
            &settings,
            format!("data_dir = {folder:?}\n[pool]\nenabled = false"),
        )?;
        let own = format!("--config={}", settings.display());
        let config = leak(Config::from_flags(
            flags.iter().chain([&own]).map(String::as_str),
        )?);
        let (store, base_url) = (config.open_store().await?, "https://s.example".parse()?);
        Node::start(config, store, base_url, "a-key-for-the-benches").await
    };
    let node = leak(RUNTIME.block_on(start).expect("a node can start"));
    hopwire_rigs::wait_until("warm-up", || node.parts.finder.memory.filter.is_complete());
    node
}
