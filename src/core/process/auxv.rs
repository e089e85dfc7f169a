//! The auxiliary vector, which the kernel gave the program at exec.

use linux_raw_sys::auxvec::{
    AT_BASE, AT_HWCAP, AT_MINSIGSTKSZ, AT_PHDR, AT_PHNUM, AT_RANDOM, AT_SECURE, AT_SYSINFO_EHDR,
};

use super::Process;
use crate::memory::{Address, Source};
use crate::symbols::Executable;

#[derive(Debug, Default, Clone, Copy)]
pub struct Auxv {
    pub executable: Executable,
    /// Sixteen bytes that are new after each exec.
    pub random: Address,
    pub vdso: Address,
    pub is_secure: bool,
}

impl Auxv {
    /// More than the pointers to all the arguments and variables that an exec can carry.
    const MAX_STACK_WORDS: u64 = 1 << 21;
    const MAX_ENTRIES: usize = 128;

    pub fn from_words(words: &mut dyn Iterator<Item = u64>) -> Option<Self> {
        let mut auxv = Self::default();
        for _ in 0..Self::MAX_ENTRIES {
            let (kind, value) = (u32::try_from(words.next()?).ok()?, words.next()?);
            match kind {
                0 => return auxv.random.non_null().and(Some(auxv)),
                AT_PHDR => auxv.executable.headers = Address(value),
                AT_PHNUM => auxv.executable.count = value,
                AT_BASE => auxv.executable.loader = Address(value),
                AT_RANDOM => auxv.random = Address(value),
                AT_SYSINFO_EHDR => auxv.vdso = Address(value),
                AT_SECURE => auxv.is_secure = value != 0,
                _ => {}
            }
        }
        None
    }

    /// Finds the vector on the first stack, above the pointers to the arguments and variables.
    /// Those cannot be counted, since `unsetenv` and process titles leave nulls among them.
    pub fn from_stack(memory: &dyn Source, stack: Address) -> Option<Self> {
        let opens = |word: &u64| [AT_SYSINFO_EHDR, AT_MINSIGSTKSZ, AT_HWCAP].map(u64::from).contains(word);
        Self::from_words(&mut memory.each_word(stack + 8, Self::MAX_STACK_WORDS).skip_while(|word| !opens(word)))
    }
}

impl Process {
    pub fn auxv(&self) -> Option<Auxv> {
        match self.file("auxv") {
            Ok(bytes) => Auxv::from_words(&mut bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)),
            Err(_) => Auxv::from_stack(self, self.stat.stack),
        }
    }
}
