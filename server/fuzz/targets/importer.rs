#![no_main]

#[path = "../checks/importer.rs"]
mod importer;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    importer::check(bytes);
});
