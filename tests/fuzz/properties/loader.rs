//! ELF objects, the loader's list of them, and its cache.

use elf::abi::*;
use elf::hash::sysv_hash;
use rocinject_core::error::Cause;
use rocinject_core::memory::Address;
use rocinject_core::symbols::{Executable, Image, LinkMap, cached_path};

use super::object::{CODE_SIZE, LIBRARY, Object, Symbol};
use super::{BASE, Draw, Memory, bytes_of, contains};

const EXECUTABLE: Executable = Executable { headers: Address(BASE + 64), count: 4, loader: Address::NULL };

fn plain(name: &str, kind: u8, offset: u64) -> Symbol {
    Symbol { name: name.into(), kind, offset, is_defined: true, is_local: false, is_hidden: false }
}

fn sample(has_gnu_hash: bool) -> Object {
    Object {
        has_gnu_hash,
        symbols: vec![plain("function", STT_FUNC, 100), plain("variable", STT_OBJECT, 300), plain("f", STT_FUNC, 8)],
        needs: vec![("ONE".into(), false), ("WEAK".into(), true), ("TWO".into(), false)],
        defines: vec!["ZERO".into(), "ONE".into()],
        ..Object::default()
    }
}

pub fn files() -> Vec<Vec<u8>> {
    [true, false].map(|has_gnu_hash| sample(has_gnu_hash).write().0).into()
}

/// Whatever is found is named in `bytes`, and a function is in executable code.
fn look_up(image: &Image, bytes: &[u8]) -> bool {
    if let Some(address) = image.variable("variable") {
        assert!(image.holds(address) && contains(bytes, b"variable"));
    }
    let Some(address) = image.function("function") else { return false };
    let linked = (address - image.loaded(0).0).0;
    let mut code = image.segments().iter().filter(|segment| segment.flags & PF_X != 0);
    assert!(code.any(|segment| segment.start <= linked && linked - segment.start < segment.size));
    assert!(contains(bytes, b"function"));
    true
}

pub fn elf(input: &[u8]) -> bool {
    let file = Memory::file(input);
    let Some(image) = Image::of_file(&file) else { return false };
    assert!(input.starts_with(b"\x7fELF\x02\x01"));
    for text in image.needed().filter_map(|offset| image.text(offset)).chain(image.text_of(DT_RUNPATH)) {
        assert!(!text.contains(&0) && contains(input, &text));
    }
    look_up(&image, input)
}

pub fn elf_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (link_base, has_gnu_hash) = (u64::from(draw.byte()) << 20, draw.flag());
    let mut symbols = draw.list(24, |draw| {
        let (name, traits, offset) = (draw.name(), draw.byte(), 2 * u64::from(draw.byte()) % (CODE_SIZE + 64));
        let kind = [STT_FUNC, STT_FUNC, STT_OBJECT, STT_GNU_IFUNC][usize::from(traits % 4)];
        let rare = traits / 4 % 8;
        Symbol { name, kind, offset, is_defined: rare != 1, is_local: rare == 2, is_hidden: rare == 3 }
    });
    // A name has at most one default definition.
    let is_default = |symbol: &Symbol| symbol.is_defined && !symbol.is_local && !symbol.is_hidden;
    let mut seen = std::collections::HashSet::new();
    symbols.retain(|symbol| !is_default(symbol) || seen.insert(symbol.name.clone()));

    let object = Object { link_base, has_gnu_hash, symbols, ..Object::default() };
    let file = Memory::file(&object.write().0);
    let image = Image::of_file(&file).unwrap();
    for name in object.symbols.iter().map(|symbol| symbol.name.as_str()).chain(["a", "absent"]) {
        let definition = object.symbols.iter().find(|symbol| symbol.name == name && is_default(symbol));
        let expected = |kind, limit| {
            let symbol = definition.filter(|symbol| symbol.kind == kind && symbol.offset < limit)?;
            Some(Address(link_base + symbol.offset))
        };
        assert_eq!(image.function(name), expected(STT_FUNC, CODE_SIZE), "{name}");
        assert_eq!(image.variable(name), expected(STT_OBJECT, u64::MAX), "{name}");
    }
    true
}

/// The input plays the object that needs versions, the one that defines them, and both.
pub fn version_needs(input: &[u8]) -> bool {
    let (file, intact) = (Memory::file(input), Memory::file(&sample(true).write().0));
    let (Some(image), Some(other)) = (Image::of_file(&file), Image::of_file(&intact)) else { return false };
    if let Some(missing) = other.missing_version(LIBRARY.as_bytes(), &image) {
        assert!(matches!(&*missing, b"ONE" | b"TWO"));
    }
    let missing = [&image, &other].map(|provider| image.missing_version(LIBRARY.as_bytes(), provider));
    missing.iter().flatten().inspect(|version| assert!(contains(input, version))).count() > 0
}

pub fn version_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (needs, defines) = (draw.list(8, |draw| (draw.name(), draw.flag())), draw.list(60, Draw::name));
    // The loader compares hashes first, and lets a library without versions pass.
    let is_defined = |name: &str| defines.iter().any(|other| sysv_hash(other.as_bytes()) == sysv_hash(name.as_bytes()));
    let expected = needs.iter().find(|(name, is_weak)| !is_weak && !defines.is_empty() && !is_defined(name)).cloned();

    let files = [Object { needs, ..Object::default() }, Object { defines, ..Object::default() }];
    let files = files.map(|object| Memory::file(&object.write().0));
    let [tool, provider] = files.each_ref().map(|file| Image::of_file(file).unwrap());
    let missing = tool.missing_version(LIBRARY.as_bytes(), &provider);
    assert_eq!(missing.as_deref(), expected.as_ref().map(|(name, _)| name.as_bytes()));
    assert!(tool.missing_version(b"libother.so", &provider).is_none());
    true
}

/// An address space that holds one object, which the list then names under each of `paths`.
fn address_space(link_base: u64, is_glibc: bool, paths: &[Vec<u8>], state: u64) -> Vec<u8> {
    const NODE: u64 = 8 * 8;
    let bias = BASE - link_base;
    let object = |debug| Object { link_base, debug, relocation: if is_glibc { bias } else { 0 }, ..sample(is_glibc) };
    let debug = BASE + object(0).write().0.len() as u64;
    let (mut bytes, dynamic) = object(debug).write();
    let count = paths.len() as u64;
    let node = |index: u64| if index < count { debug + 32 + NODE * index } else { 0 };
    bytes.extend(bytes_of(&[1, node(0), 0, state]));
    let mut name = debug + 32 + NODE * count;
    for (index, path) in (0u64..).zip(paths) {
        bytes.extend(bytes_of(&[bias, name, BASE + dynamic, node(index + 1), node(index.wrapping_sub(1))]));
        // What each loader keeps about the program headers.
        bytes.extend(bytes_of(&if is_glibc { [BASE + 64, bias, 4 | 20 << 16] } else { [BASE + 64, 4, 56] }));
        name += path.len() as u64 + 1;
    }
    paths.iter().for_each(|path| bytes.extend(path.iter().chain(&[0])));
    bytes
}

pub fn address_spaces() -> Vec<Vec<u8>> {
    let paths = ["", "/lib/libc.so.6", "ld-musl-x86_64.so.1"].map(Vec::from);
    vec![address_space(0, true, &paths, 0), address_space(1 << 20, false, &paths, 1)]
}

pub fn link_map(input: &[u8]) -> bool {
    let memory = Memory::mapped(input);
    let list = match LinkMap::read(&memory, EXECUTABLE) {
        Ok(list) => list,
        Err(error) => {
            assert_eq!(error.cause(), Cause::MalformedTarget);
            return false;
        }
    };
    // No node is visited twice.
    assert!(list.modules().count() <= input.len());
    assert!(list.libc().is_none_or(|libc| libc.file_name().starts_with(b"l")));
    let mut found = false;
    for module in list.modules() {
        assert!(!module.path().contains(&0) && module.path().ends_with(module.file_name()));
        found |= module.image(&memory).is_some_and(|image| look_up(&image, input));
    }
    assert_eq!(list.function(&memory, "function").is_some(), found);
    found
}

pub fn link_map_round_trip(input: &[u8]) -> bool {
    let mut draw = Draw(input);
    let (link_base, is_glibc, state) = (u64::from(draw.byte() % 4) << 28, draw.flag(), draw.byte() % 3);
    // Long enough to cross pages.
    let paths = draw.list(8, |draw| draw.text(30).repeat(draw.byte().into()));
    let memory = Memory::mapped(&address_space(link_base, is_glibc, &paths, state.into()));
    let list = LinkMap::read(&memory, EXECUTABLE).unwrap();
    assert_eq!(list.is_settled, state == 0);
    assert!(list.modules().map(|module| module.path()).eq(&paths));
    for module in list.modules() {
        assert_eq!(module.image(&memory).unwrap().function("function"), Some(Address(BASE + 100)));
    }
    true
}

pub fn caches() -> Vec<Vec<u8>> {
    // A 32-bit library comes first, and each name is the end of a path.
    let entries = bytes_of(&[3 | 101 << 32, 96, 0, 0x303 | 114 << 32, 109, 0]);
    let new = [&b"glibc-ld.so.cache1.1\x02\0\0\0"[..], &[0; 24], &entries, b"/lib/libx.so\0/usr/libx.so\0"].concat();
    let compatible = [&b"ld.so-1.7.0\0\x01\0\0\0"[..], &[0; 16], &new].concat();
    for cache in [&new, &compatible] {
        assert_eq!(cached_path(cache, b"libx.so"), Some(&b"/usr/libx.so"[..]));
    }
    vec![new, compatible]
}

pub fn cache(input: &[u8]) -> bool {
    let Some(path) = cached_path(input, b"libx.so") else { return false };
    assert!(!path.contains(&0) && contains(input, path) && contains(input, b"libx.so"));
    true
}
