//! A HIP call, from the moment that HIP asks whether to trace it until it returns.

#![allow(unsafe_code)]

use core::ffi::c_int;

use rocinject_abi::hook::can_time_graphs;
use rocinject_abi::ring::v2::{Counter, Text};
use rocinject_abi::ring::{Domain, Event, flag};

use super::block::{self, Block, Phase};
use super::context::{CALLS, COPY, Context, KERNEL};
use super::flush;
use super::operations::Operation;
use crate::launches::Launch;
use crate::recording::Recording;
use crate::sources::hook::{ALL, HOOKS, NO};
use crate::threads::{HipCall, Thread};
use crate::{clock, os, text};

/// A call's name is cached under its hook's index and this many bits of its number.
const NUMBER_BITS: u32 = 10;

#[inline(always)]
pub fn innermost(thread: &Thread) -> Option<&HipCall> {
    thread.hip_calls.get(thread.hip_depth.get().wrapping_sub(1)).filter(|_| !thread.is_ours.get())
}

/// Returns 0 if HIP is to call the functions that are then in the block.
#[inline(always)]
pub fn begin(context: &Context, number: u32, block: Block) -> c_int {
    let recording = context.recording;
    let thread = Thread::current(recording);
    if thread.is_some_and(|thread| thread.is_ours.get()) {
        return NO;
    }
    if let Some(thread) = thread.filter(|_| context.site.previous == 0 && recording.wants(Domain::Hip))
        && let (name, index) = describe(context, number)
        && matches!(Operation::at(index), Operation::Plain)
    {
        return begin_plain(recording, thread, name, block);
    }
    begin_any(context, thread, number, block)
}

/// Most calls start no work and have no other tool, so the block is all ours and nothing else need be kept.
#[inline(always)]
fn begin_plain(recording: Recording, thread: &Thread, name: u64, block: Block) -> c_int {
    block.set_id(0);
    block.set_enter(0);
    block.set_exit(exit_plain as Phase as usize);
    let start = clock::now();
    block.keep([core::ptr::from_ref(thread).expose_provenance() as u64, name, start]);
    thread.begin_call(recording, &Event::new(Domain::Hip, thread.id(), name, start));
    0
}

unsafe extern "C" fn exit_plain(_: u32, address: usize) {
    let end = clock::now();
    // SAFETY: HIP calls this with the block that `begin_plain` filled in, on the same thread.
    let (thread, name, start) = unsafe {
        let [thread, name, start] = block::kept(address);
        (&*(thread as *const Thread), name, start)
    };
    thread.end_call(&Event::new(Domain::Hip, thread.id(), name, start), end);
}

#[inline(never)]
fn begin_any(context: &Context, thread: Option<&Thread>, number: u32, block: Block) -> c_int {
    let recording = context.recording;
    // SAFETY: HIP has given just these arguments.
    let their_answer = unsafe { context.site.pass_on(CALLS, number, block.address) };
    let Some(thread) = thread else { return their_answer };
    let (name, index) = describe(context, number);
    let operation = Operation::at(index);
    let domain = if matches!(operation, Operation::Compiler) { Domain::HipCompiler } else { Domain::Hip };
    let is_recorded = recording.wants(domain);
    if !is_recorded && operation.is_plain() {
        return their_answer;
    }
    let Some(call) = thread.hip_calls.get(thread.hip_depth.get()) else {
        recording.count(Counter::Dropped, 1);
        return their_answer;
    };

    let is_chained = their_answer == 0;
    call.is_recorded.set(is_recorded);
    call.hook.set(context.index);
    call.operation.set(index);
    call.chained_enter.set(if is_chained { block.enter() } else { 0 });
    call.chained_exit.set(if is_chained { block.exit() } else { 0 });
    call.launch.set(0);
    call.is_untimed.set(false);
    if !operation.is_plain() {
        prepare_work(context, thread, call, block, is_chained);
    }
    if !is_chained {
        block.set_id(call.launch.get());
    }
    let needs_entry = call.chained_enter.get() != 0 || !operation.is_plain();
    block.set_enter(if needs_entry { enter as Phase as usize } else { 0 });
    block.set_exit(exit as Phase as usize);

    let flags = if call.launch.get() != 0 || call.is_untimed.get() { flag::LAUNCH } else { 0 };
    let event = Event { flags, ..Event::new(domain, thread.id(), name, clock::now()) };
    call.event.set(event);
    thread.hip_depth.set(thread.hip_depth.get() + 1);
    if is_recorded {
        thread.begin_call(recording, &event);
    }
    0
}

/// The position of the call's name, and the index of its [`Operation`].
#[inline(always)]
fn describe(context: &Context, number: u32) -> (u64, u8) {
    let learn = || {
        // SAFETY: HIP gives a constant for any number.
        let name = unsafe { context.library.call_name(number).and_then(|name| os::text(name)) }.unwrap_or_default();
        (name, Operation::index_of(name))
    };
    if number >> NUMBER_BITS != 0 {
        let (name, index) = learn();
        return (text::intern(context.recording, Text::Symbols, name), index);
    }
    text::numbered(context.recording, u16::from(context.index) << NUMBER_BITS | number as u16, learn)
}

/// HIP reads the id before it fills in the arguments, so the launch gets its slot now and its event on entry.
#[inline(never)]
fn prepare_work(context: &Context, thread: &Thread, call: &HipCall, block: Block, is_chained: bool) {
    let (recording, operation) = (context.recording, *Operation::at(call.operation.get()));
    block.clear_arguments();
    call.function.set(0);
    call.questions.set(0);
    call.commits.set(0);
    let Some(domain) = operation.work() else { return };
    let version = context.version(thread);
    if operation == Operation::Graph && !can_time_graphs(version) && !recording.forces_graphs() {
        call.is_untimed.set(true);
        recording.count(Counter::UntimedGraphs, recording.wants(Domain::Kernel).into());
    } else if recording.wants(domain) {
        let given = is_chained.then(|| block.id());
        if given != Some(0) {
            call.launch.set(Launch::reserve(recording, given).unwrap_or(0));
        }
    }
}

unsafe extern "C" fn enter(number: u32, address: usize) {
    let Some((thread, call)) = Thread::known().and_then(|thread| Some((thread, innermost(thread)?))) else { return };
    let Some(library) = ALL[usize::from(call.hook.get()) % HOOKS].site.get().and_then(|site| site.hip) else { return };
    // SAFETY: HIP calls this with the block that `begin` was given.
    let block = unsafe { Block::new(address, library.block_tail) };
    if let Some(context) = Context::resume(call.hook.get()).filter(|_| !Operation::at(call.operation.get()).is_plain())
    {
        show_work(&context, thread, call, block);
    }
    if call.chained_enter.get() != 0 {
        // roctracer's entry function replaces its exit function.
        block.set_exit(call.chained_exit.get());
        // SAFETY: the tool put it into this block.
        unsafe { block::run(call.chained_enter.get(), number, address) };
        call.chained_exit.set(block.exit());
        block.set_exit(exit as Phase as usize);
    }
}

fn show_work(context: &Context, thread: &Thread, call: &HipCall, block: Block) {
    let (recording, operation) = (context.recording, *Operation::at(call.operation.get()));
    if !recording.awaits(Domain::Kernel.bit() | Domain::Copy.bit()) {
        return;
    }
    let (arguments, begun) = (operation.arguments(block), call.event.get());
    let stream = arguments.stream.map(|handle| (handle, context.stream(thread, handle)));
    if let Some((handle, stream)) = stream {
        flush::on_entry(context, thread, operation, handle, stream, begun.start);
    }
    let Some((launch, domain)) = Launch::find(recording, call.launch.get()).zip(operation.work()) else { return };
    // SAFETY: HIP looks the address up in a table, and gives null or a name that lasts as long as the function.
    let host_name = || unsafe { os::text(context.library.host_function_name(arguments.host_function, 0)?) };
    let name = match operation {
        Operation::Graph => text::intern(recording, Text::Symbols, b"(graph)"),
        _ => (arguments.host_function != 0)
            .then(host_name)
            .flatten()
            .map_or(begun.name, |name| text::intern(recording, Text::Symbols, name)),
    };
    let flags = if operation == Operation::Graph { flag::GRAPH } else { 0 };
    let (gpu, queue) = stream.map_or((Event::UNKNOWN_GPU, 0), |(_, stream)| stream.place());
    launch.show(&Event { domain, flags, gpu, queue, name, launched: begun.start, detail: arguments.detail, ..begun });
    call.function.set(arguments.module_function);
    if let Some((handle, stream)) = stream {
        call.stream.set(handle);
        launch.set_stream(stream);
    }
}

/// The launch of this call, if `operation` is the kind of work that it starts.
fn launch_for(context: &Context, call: &HipCall, operation: u32) -> Option<Launch> {
    let expected = if Operation::at(call.operation.get()).work()? == Domain::Copy { COPY } else { KERNEL };
    Launch::find(context.recording, call.launch.get()).filter(|_| operation == expected)
}

/// HIP asks as it makes a command, so the call has not failed, and is not being captured into a graph.
pub fn note_question(context: &Context, call: &HipCall, operation: u32) {
    let Some(launch) = launch_for(context, call, operation) else { return };
    call.questions.set(call.questions.get().saturating_add(1));
    if let function @ 1.. = call.function.replace(0) {
        // SAFETY: HIP has checked the handle by now, and keeps the name as long as the function.
        let name = unsafe { context.library.module_function_name(function).and_then(|name| os::text(name)) };
        if let Some((event, name)) = launch.event().zip(name) {
            launch.show(&Event { name: text::intern(context.recording, Text::Symbols, name), ..event });
        }
    }
}

pub fn note_commit(context: &Context, call: &HipCall, operation: u32) {
    let Some(launch) = launch_for(context, call, operation) else { return };
    call.commits.set(call.commits.get().saturating_add(1));
    if *Operation::at(call.operation.get()) == Operation::Graph {
        launch.set_batch(call.commits.get() == 1);
    }
}

unsafe extern "C" fn exit(number: u32, address: usize) {
    let Some((thread, call)) = Thread::known().and_then(|thread| Some((thread, innermost(thread)?))) else { return };
    if call.is_recorded.get() {
        thread.end_call(&call.event.get(), clock::now());
    }
    if !Operation::at(call.operation.get()).is_plain() {
        finish_work(thread, call);
    }
    let chained_exit = call.chained_exit.get();
    thread.hip_depth.set(thread.hip_depth.get() - 1);
    // SAFETY: the tool put it into this block.
    unsafe { block::run(chained_exit, number, address) };
}

#[inline(never)]
fn finish_work(thread: &Thread, call: &HipCall) {
    let Some(context) = Context::resume(call.hook.get()) else { return };
    let Some(launch) = Launch::find(context.recording, call.launch.get()) else { return };
    let (operation, questions, commits) =
        (*Operation::at(call.operation.get()), call.questions.get(), call.commits.get());
    if questions == 0 {
        launch.close();
        return;
    }
    let stream = launch.stream();
    stream.inspect(|stream| stream.note_launch(call.event.get().start));
    // Where HIP commits, it asks once for each command and once for each packet, and each packet has a record.
    launch.expect(if operation == Operation::Graph && commits > 0 {
        questions.saturating_sub(commits).into()
    } else {
        1
    });
    if let (Operation::Transfer { waits: true, .. }, Some(stream)) = (operation, stream) {
        flush::after_copy(&context, thread, call.stream.get(), stream, launch);
    }
}
