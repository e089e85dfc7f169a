//! The recording that the windows share, from its memory to its sources.

use core::sync::atomic::Ordering::Relaxed;

use rocinject_abi::ring::RING_ORDERS;
use rocinject_abi::ring::v2::{Field, Request, Total};
use rocinject_runtime::sys::time::MILLISECOND;

use crate::clock::{self, Calibration};
use crate::recording::Recording;
use crate::sources::Sources;
use crate::{graphs, header, launches, mapping, ring};

const SWEEP_EVERY: u64 = 100 * MILLISECOND;

pub struct Session {
    pub recording: Recording,
    /// `None` while no window is open, and the ring only waits to be read.
    running: Option<Running>,
}

struct Running {
    sources: Sources,
    calibration: Option<Calibration>,
    publisher: graphs::Publisher,
    /// The ring's head and the time when it began.
    origin: (u64, u64),
    launch_limit: u64,
    next_sweep: u64,
}

impl Session {
    /// With a smaller ring, if there is no memory for the one that is asked for.
    pub fn create(request: &Request) -> Option<Self> {
        let mut orders = (*RING_ORDERS.start()..=request.ring_order).rev();
        let recording = orders.find_map(|order| Recording::create(order, request.may_share))?;
        recording.total(Total::Recording).store(request.ticket, Relaxed);
        Some(Self { recording, running: None })
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Where and when the running recording began.
    pub fn origin(&self) -> Option<(u64, u64)> {
        self.running.as_ref().map(|running| running.origin)
    }

    /// Keeps the sources of `domains` going. Returns false if another tool has taken a hook from us.
    pub fn run(&mut self, domains: u64, now: u64) -> bool {
        let recording = self.recording;
        let running = self.running.get_or_insert_with(|| {
            ring::end_runs(None);
            recording.open();
            header::set(Field::FromSdk, 0);
            Running {
                sources: Sources::default(),
                calibration: Calibration::start(),
                publisher: graphs::Publisher::default(),
                origin: (recording.total(Total::Head).load(Relaxed), now),
                launch_limit: 0,
                next_sweep: 0,
            }
        });
        if let Some(calibration) = &mut running.calibration {
            calibration.correct();
        }
        running.publisher.publish(recording, now);
        running.launch_limit = launches::advance_oldest(recording, running.launch_limit);
        if now >= running.next_sweep {
            running.next_sweep = now + SWEEP_EVERY;
            launches::sweep(recording, now);
            // A kept recording outlasts corrections to the wall clock.
            header::set(Field::Epoch, clock::epoch());
        }
        ring::end_runs(Some(recording));
        running.sources.update(domains, now)
    }

    /// Leaves the job as it was. The ring and the open events stay as they are, for their readers.
    pub fn pause(&mut self, is_exiting: bool) {
        if let Some(mut running) = self.running.take() {
            Recording::close();
            ring::end_runs(Some(self.recording));
            running.sources.stop(is_exiting);
        }
    }

    pub fn release(mut self) {
        self.pause(false);
        mapping::release();
    }
}
