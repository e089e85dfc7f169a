//! Builds the agent, which the core embeds.

#[path = "../agent/compile.rs"]
mod compile;

fn main() -> std::io::Result<()> {
    compile::embeddable("agent", "../agent".as_ref(), "z")
}
