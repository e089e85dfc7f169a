//! `dump` on the queues of the real runtime. This test needs HIP, and no SDK.

use serde_json::{Value, json};

use super::job::Job;
use crate::record::only;
use crate::support::{Launch, wait_until};

fn queues(job: &Job) -> Value {
    only(&job.rocinject(&["dump", "--json"]).run().succeeds())["gpu_queues"].take()
}

#[test]
#[ignore = "needs a ROCm install"]
fn dump_names_a_hung_kernel_and_nothing_once_it_has_ended() {
    let mut job = Job::unprepared();
    assert_eq!(queues(&job), json!([]));
    job.ask("hang");
    wait_until("a queue has work", || queues(&job) != json!([]));

    let found = queues(&job);
    let [queue] = &found.as_array().unwrap()[..] else { panic!("expected one queue in {found}") };
    // Which list holds a running kernel depends on when the GPU moves its read index.
    let kernels = ["unconfirmed", "waiting"].map(|list| queue[list].as_array().unwrap().clone()).concat();
    assert_eq!(json!([queue["moving"], kernels]), json!([false, ["spin_on_flag", "add_offset"]]));
    let text = job.rocinject(&["dump"]).run().succeeds();
    text.stdout_has("GPU queue, not moving: ").stdout_has("spin_on_flag");

    job.ask("rest");
    assert_eq!(queues(&job), json!([]));
    job.ends_well();
}
