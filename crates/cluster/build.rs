//! Compiles the etcd calls with protox, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const ROOT: &str = "../../proto/etcd";
    println!("cargo::rerun-if-changed={ROOT}");
    let descriptors = protox::compile(["etcd.proto"], [ROOT])?;
    Ok(tonic_prost_build::configure().bytes(".").build_server(false).build_transport(false).compile_fds(descriptors)?)
}
