//! The fuzzers' checks, run on their seeds, so that neither rots between runs of `scripts/fuzz`.

#[path = "../../fuzz/checks/framing.rs"]
mod framing;
#[path = "../../fuzz/checks/importer.rs"]
mod importer;

use std::fs;

/// A seed is named for what is read from it: `2-pipelined` holds two requests.
fn replay(target: &str, check: fn(&[u8]) -> usize) {
    let folder = format!("{}/fuzz/seeds/{target}", env!("CARGO_MANIFEST_DIR"));
    for seed in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = seed.file_name().into_string().unwrap();
        let count = check(&fs::read(seed.path()).unwrap());
        assert!(name.starts_with(&format!("{count}-")), "{name}: {count}");
    }
}

#[test]
fn requests_are_framed_as_a_strict_parser_frames_them() {
    replay("framing", framing::check);
}

#[test]
fn files_give_the_same_links_when_saved_on_windows() {
    replay("importer", importer::check);
}
