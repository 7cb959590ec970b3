//! Generates the gRPC code. protox reads the definition, so no `protoc` is needed.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler
        .include_source_info(true)
        .open_file("hopwire.proto")?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(
        out.join("hopwire.descriptors"),
        compiler.encode_file_descriptor_set(),
    )?;
    let generator = tonic_prost_build::configure()
        .build_transport(false)
        .boxed(".hopwire.v1.BatchResult.result.link");
    Ok(generator.compile_fds(compiler.file_descriptor_set())?)
}
