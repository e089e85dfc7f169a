//! Comparing the time that ranks spend in the collectives that we know. The rank that comes last spends least.

use rocinject_profile::math::{scale, sum};
use rocinject_profile::model::{Map, Name};
use rocinject_profile::order::Order;
use rocinject_profile::totals::{Row, Summary};

use super::statistics::Estimate;
use super::{DOUBTFUL, Doubt, NOTABLE};

/// Ranks are in step if their counts of collectives, or their rates, differ by no more than this factor.
const IN_STEP: f64 = 1.25;
/// The share of each rank's time in collectives that must be in kernels that all ranks have.
const SHARED: f64 = 0.8;
/// If the others wait for this share of the window, and over twice as long as one rank, a single wait is evidence.
const OVERWHELMING: f64 = 0.25;

pub struct Waiting {
    /// Each rank's time, for the same number of collectives.
    times: Vec<Estimate>,
    /// The same, as far as no other kernel ran. Collectives that overlap the work count one wait many times.
    exposed: Vec<f64>,
    /// The ranks, the least time first.
    order: Vec<usize>,
    /// The time in which the job makes that number.
    period: f64,
}

fn collectives(rank: &Summary) -> impl Iterator<Item = &Row> {
    rank.kernels.iter().filter(|row| row.is_communication)
}

fn are_close(values: impl Iterator<Item = f64> + Clone) -> bool {
    values.clone().fold(0.0, f64::max) <= IN_STEP * values.fold(f64::INFINITY, f64::min)
}

impl Waiting {
    /// `None` if fewer than two ranks made a collective.
    pub fn of(ranks: &[&Summary]) -> Result<Option<Self>, Doubt> {
        let counts: Vec<_> = ranks.iter().map(|rank| sum(collectives(rank).map(|row| row.count))).collect();
        if counts.iter().filter(|&&count| count > 0).count() < 2 {
            return Ok(None);
        }
        // With the number of ranks that have it, and its least count.
        let mut kernels: Map<&Name, (usize, u64)> = Map::default();
        for row in ranks.iter().flat_map(|rank| collectives(rank)) {
            let (holders, count) = kernels.entry(&row.name).or_insert((0, u64::MAX));
            *holders += 1;
            *count = row.count.min(*count);
        }
        kernels.retain(|_, (holders, _)| *holders == ranks.len());
        let shared = |rank| collectives(rank).filter_map(|row| Some((row, kernels.get(&row.name)?.1)));
        let is_shared =
            |rank| sum(shared(rank).map(|(row, _)| row.total)) as f64 >= SHARED * Summary::collective_time(rank) as f64;
        let rates =
            ranks.iter().zip(&counts).map(|(rank, &count)| count as f64 / rank.kernel_window.length().max(1) as f64);
        let is_in_step = are_close(counts.iter().map(|&count| count as f64)) || are_close(rates);
        if kernels.is_empty() || !is_in_step || !ranks.iter().all(|rank| is_shared(rank)) {
            return Err(Doubt::DifferentCollectives);
        }

        let time = |rank| shared(rank).map(|(row, count)| Estimate::mean_of(row).times(count)).reduce(Estimate::plus);
        let times: Vec<_> = ranks.iter().map(|rank| time(rank).unwrap_or_default()).collect();
        let mut order: Vec<_> = (0..ranks.len()).collect();
        order.order_by(|&left, &right| times[left].value.total_cmp(&times[right].value));
        let (median, common) = (order[order.len() / 2], sum(kernels.values().map(|&(_, count)| count)));
        let period = scale(ranks[median].kernel_window.length(), common, times[median].count) as f64;
        let exposed = |(rank, &count): (&&Summary, &u64)| {
            let time = rank.gpus.iter().map(|gpu| gpu.communication).max();
            scale(time.unwrap_or(0), common, count) as f64
        };
        Ok(Some(Self { times, exposed: ranks.iter().zip(&counts).map(exposed).collect(), order, period }))
    }

    /// The rank that spends least time in collectives.
    pub fn last(&self) -> usize {
        self.order[0]
    }

    /// A usual rank to compare this one with.
    pub fn peer_of(&self, rank: usize) -> usize {
        let middle = self.order.len() / 2;
        if self.order[middle] == rank { self.order[middle - 1] } else { self.order[middle] }
    }

    /// How much less time than its peer it spends in collectives.
    pub fn lateness(&self, rank: usize) -> f64 {
        self.times[self.peer_of(rank)].value - self.times[rank].value
    }

    /// The ranks that spend this much less time in collectives than the upper quartile.
    pub fn late_by(&self, time: f64) -> impl Iterator<Item = usize> {
        let usual = self.times[self.order[(self.order.len() * 3 / 4).max(1)]].value;
        self.order.iter().copied().take_while(move |&rank| usual - self.times[rank].value >= time)
    }

    /// The rank that every other waits for.
    pub fn awaited(&self) -> Option<usize> {
        let (last, next) = (self.order[0], self.order[1]);
        let wait = self.times[next].minus(self.times[last]);
        let exposed = self.exposed[next] - self.exposed[last];
        let is_overwhelming = exposed > OVERWHELMING * self.period && wait.value > self.times[last].value;
        let is_clear = wait.value > NOTABLE * self.period && exposed > DOUBTFUL * self.period && wait.is_significant();
        (is_overwhelming || is_clear).then_some(last)
    }

    pub fn is_uneven(&self) -> bool {
        self.lateness(self.order[0]) > DOUBTFUL * self.period
    }
}
