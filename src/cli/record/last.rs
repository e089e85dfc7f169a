//! `record --last`: what a running ring holds at one moment. It takes no seat, so the process may be stopped.

use rocinject_abi::ring::v2::Status;
use rocinject_abi::ring::{Ending, Event, LoadMethod, Phase};
use rocinject_core::error;
use rocinject_core::error::{Error, Result};
use rocinject_core::memory::Source;
use rocinject_core::ring::{Cursor, Header, RecorderHandle, SharedFile, Store, Version};
use rocinject_core::sys::clock::Time;

use super::lease::{LAUNCH_SEAT, recorder_now};
use super::ring_reader::Expired;
use super::snapshot::Snapshot;

/// A ring with more events than this is copied only for an output that may keep us waiting. A file takes them faster
/// than a job can overwrite them.
const ALWAYS_COPIED: u64 = 1 << 19;

pub struct Last {
    /// From `first` to `last` are the events that were there, and from `started` to `ended` the time that they cover.
    pub status: Status,
    /// Where to read them. `None` for the process itself.
    pub memory: Option<Box<dyn Source>>,
    /// When the recording began, which may be long before what the ring still holds.
    pub recording_started: u64,
    /// Whether that was when the program did.
    pub is_from_start: bool,
    pub expired: Expired,
}

/// All the running windows of a recorder, as one: the seat and status of the oldest, with the domains of all.
pub fn running_window(handle: &RecorderHandle) -> Result<Option<(usize, Status)>> {
    let (mut oldest, mut domains): (Option<(usize, Status)>, _) = (None, 0);
    handle.each_window(&mut |seat, status| {
        if status.is_running() {
            domains |= status.domains;
            if oldest.is_none_or(|(_, oldest)| status.started < oldest.started) {
                oldest = Some((seat, status));
            }
        }
    })?;
    Ok(oldest.map(|(seat, status)| (seat, Status { domains, ..status })))
}

/// Why the ring that `launch` or `--keep` started is not running, if the recorder knows.
pub fn why_not_running(handle: &RecorderHandle, header: &Header) -> Option<Error> {
    if !header.is_own {
        let error = || error!(NotRecording, "it has made no HIP call yet, and no ring starts before the first");
        return (header.method == LoadMethod::Launch).then(|| error().with_remedy("Try again once it uses the GPU"));
    }
    let ended = (0..handle.seat_count()).filter_map(|seat| Some((seat, handle.seat(seat).status().ok()?)));
    let was_wanted = |(seat, status): &(usize, Status)| status.is_kept || *seat == LAUNCH_SEAT;
    match ended.filter(was_wanted).max_by_key(|(_, status)| status.ended)?.1.ending {
        Ending::Displaced => Some(
            error!(NotRecording, "its ring ended when another tool took HIP's callback")
                .with_remedy("Start a new ring with `rocinject record --keep`, which works beside that tool"),
        ),
        Ending::NoMemory => Some(
            error!(NoRoom, "it had too little memory left for a ring when it began to use HIP")
                .with_remedy("Raise its limit on memory, or run fewer processes under that limit"),
        ),
        _ => None,
    }
}

impl Last {
    /// With `duration`, only that much before now.
    pub fn take(handle: &RecorderHandle, header: &Header, duration: Option<Time>, may_wait: bool) -> Result<Self> {
        let ended_meanwhile = || error!(NotRecording, "its recording was ended before the ring could be read");
        let (seat, running) = running_window(handle)?.ok_or_else(ended_meanwhile)?;
        let layout = handle.layout(&running)?;
        let shared = header.shared_file.and_then(|descriptor| SharedFile::open(&handle.process, descriptor, &layout));
        let store = Store { memory: shared.as_ref().map_or(handle as &dyn Source, |shared| shared), layout };

        let copied = store.totals().and_then(|totals| {
            let (now, oldest) = (recorder_now(header), totals.head.saturating_sub(layout.capacity()));
            let positions = running.first.max(oldest)..totals.head;
            let is_wanted = may_wait || positions.end.saturating_sub(positions.start) <= ALWAYS_COPIED;
            Ok((totals.head, now, if is_wanted { Snapshot::take(&store, positions)? } else { None }))
        });
        // A recorder gives its private memory back as soon as the recording ends.
        let status = handle.seat(seat).status()?;
        if shared.is_none() && (status.ticket != running.ticket || status.phase == Phase::Idle) {
            return Err(ended_meanwhile());
        }
        let (last, ended, snapshot) = copied?;

        let store = Store { memory: snapshot.as_ref().map_or(store.memory, |snapshot| snapshot), layout };
        let (slots, oldest) = oldest_event(&store, running.first, last)?;
        let covered_from = if slots > 0 { oldest.unwrap_or(ended) } else { running.started };
        let wanted_from = ended.saturating_sub(duration.unwrap_or(Time::MAX).0);
        let started = covered_from.max(wanted_from).clamp(running.started.min(ended), ended);
        Ok(Self {
            status: Status { last, started, ended, ..running },
            memory: match snapshot {
                Some(snapshot) => Some(Box::new(snapshot)),
                None => shared.map(|shared| Box::new(shared) as _),
            },
            recording_started: running.started,
            is_from_start: handle.location.version != Version::V1 && seat == LAUNCH_SEAT,
            expired: Expired { slots, is_loss: wanted_from < covered_from },
        })
    }
}

/// How many slots from `first` on have been overwritten, and when the oldest event that is left was written.
fn oldest_event(store: &Store, first: u64, end: u64) -> Result<(u64, Option<u64>)> {
    let (mut cursor, mut events) = (Cursor::new(first)?, Vec::<Event>::new());
    while events.is_empty() && cursor.read(store, end, &mut |event| events.push(event))? {}
    // A call is written as it ends, but a kernel may come much later.
    let call = events.iter().find(|event| !event.domain.is_on_gpu());
    Ok((cursor.lost(0), call.map(|call| call.end).or_else(|| events.first().map(|work| work.start))))
}
