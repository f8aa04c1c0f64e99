//! Compiles `proto/shardfold` with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const ROOT: &str = "../../proto";
    let folder = format!("{ROOT}/shardfold/v1");
    println!("cargo::rerun-if-changed={folder}");
    let mut files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    Ok(tonic_prost_build::configure().bytes(".").build_transport(false).compile_fds(protox::compile(files, [ROOT])?)?)
}
