//! Builds the agent, which the core embeds.

#[path = "../guest/compile.rs"]
mod compile;

fn main() -> std::io::Result<()> {
    // With "z", each capture takes 3% longer.
    compile::embeddable("agent", "../guest/agent".as_ref(), "s", &[], false)
}
