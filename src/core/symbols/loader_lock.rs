//! Whether a thread is inside glibc's loader.

use super::LinkMap;
use crate::memory::Source;

/// The loader's locks lie within this many words of the start of its state, at offsets that differ by version.
const STATE_WORDS: u64 = 400;

impl LinkMap {
    /// True during `dlopen`, the constructors that it runs, and `dl_iterate_phdr`. A `dlopen` of ours would wait
    /// for that thread, which may in turn wait for the thread that we have borrowed.
    pub fn is_locked(&self, memory: &dyn Source) -> bool {
        let mut loaders = self.modules().filter(|module| module.file_name().starts_with(b"ld-"));
        let state = loaders.find_map(|loader| loader.image(memory)?.variable("_rtld_global"));
        let mut window = [0; 3];
        !self.is_settled
            || state.is_some_and(|state| {
                memory.each_word(state, STATE_WORDS).any(|word| {
                    window = [window[1], window[2], word];
                    is_held_recursive_mutex(window)
                })
            })
    }
}

/// The start of a `pthread_mutex_t` is five 32-bit fields: lock, depth, owner, users and kind.
fn is_held_recursive_mutex(words: [u64; 3]) -> bool {
    let [(lock, depth), (owner, users), (kind, _)] = words.map(|word| (word as u32, (word >> 32) as u32));
    matches!((lock, depth, owner, users, kind), (1 | 2, 1.., 1.., 1, 1))
}
