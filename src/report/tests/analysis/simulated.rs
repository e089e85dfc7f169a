//! The verdicts on simulated jobs. `FIRST_SEED` chooses other jobs, and `--nocapture` shows the score.

use std::collections::BTreeMap;

use rocinject_profile::totals::{Settings, Totals};
use rocinject_report::analysis::{Verdict, analyze};

use crate::random::Random;
use crate::simulator::{Collectives, Fault, Job};

#[derive(Debug, Default, Clone, Copy)]
struct Score {
    jobs: u64,
    right: u64,
    /// "No straggler", whether that is true or not.
    even: u64,
}

fn judge(jobs: u64) {
    let first = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut scores = BTreeMap::<(Collectives, &str), Score>::new();
    let mut wrong = Vec::new();
    for seed in first..first + jobs {
        let mut random = Random(seed);
        let job = Job::new(&mut random);
        let mut totals = Totals::new(&Settings::default());
        job.record(&mut random, &mut totals);
        let verdict = analyze(totals.take_summaries()).verdict;
        let fault = match job.fault {
            Fault::None => "nothing",
            Fault::Gpu(_) => "GPU",
            Fault::Kernel(..) => "kernel",
            Fault::Host(_) => "host",
        };
        let score = scores.entry((job.collectives, fault)).or_default();
        score.jobs += 1;
        match verdict {
            Verdict::Straggler(found) if job.fault != Fault::None && found.process == job.culprit => score.right += 1,
            Verdict::Even(_) => score.even += 1,
            Verdict::Withheld(_) => {}
            verdict => wrong.push(format!("seed {seed}: {verdict:?} of {job:.3?}")),
        }
    }
    scores.iter().for_each(|(kind, score)| println!("{kind:?}: {score:?}"));
    let total = |is_counted: fn(Collectives, &str) -> bool| {
        let counted = scores.iter().filter(|&(&(collectives, fault), _)| is_counted(collectives, fault));
        counted.fold(Score::default(), |sum, (_, more)| Score {
            jobs: sum.jobs + more.jobs,
            right: sum.right + more.right,
            even: sum.even + more.even,
        })
    };
    let findable = total(|collectives, fault| collectives == Collectives::Known && fault != "nothing");
    let healthy = total(|collectives, fault| collectives == Collectives::Known && fault == "nothing");
    let faulty = total(|_, fault| fault != "nothing");
    println!("{} wrong ranks in {jobs} jobs; the right one in {} of {}", wrong.len(), findable.right, findable.jobs);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(100 * findable.right >= 95 * findable.jobs, "{findable:?}");
    assert!(100 * healthy.even >= 90 * healthy.jobs, "{healthy:?}");
    assert!(100 * faulty.even <= faulty.jobs, "{faulty:?}");
}

#[test]
fn no_wrong_rank_is_named_and_the_right_one_nearly_always() {
    judge(500);
}

#[test]
#[ignore = "takes a minute or two"]
fn the_same_holds_for_ten_thousand_jobs() {
    judge(10_000);
}
