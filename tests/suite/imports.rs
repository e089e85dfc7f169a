//! The source imports only in the direction that `docs/internals.md` gives, and never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The path of a file under `src`, such as `["core", "sys", "file"]`. That of `mod.rs` or `lib.rs` is its directory's.
type Module = Vec<String>;

struct Source {
    /// The code of each module, without comments, strings and unit tests.
    modules: BTreeMap<Module, String>,
    crates: BTreeSet<Module>,
}

impl Source {
    fn read() -> Self {
        let mut source = Self { modules: BTreeMap::new(), crates: BTreeSet::new() };
        source.add(&Path::new(CHECKOUT).join("src"), &[]);
        source
    }

    fn add(&mut self, directory: &Path, parent: &[String]) {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let child = [parent, &[name.to_owned()]].concat();
            if path.is_dir() {
                self.add(&path, &child);
            } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
                self.crates.extend((name == "lib").then(|| parent.to_vec()));
                let module = if matches!(name, "lib" | "mod") { parent.to_vec() } else { child };
                self.modules.insert(module, code(&fs::read_to_string(&path).unwrap()));
            }
        }
    }

    /// Each module, with each other module that it names.
    fn imports(&self) -> BTreeSet<(Module, Module)> {
        let named = |(module, code): (&Module, &String)| {
            let targets = paths(code).into_iter().filter_map(|path| self.resolve(module, &path));
            targets.map(|target| (module.clone(), target)).collect::<Vec<_>>()
        };
        self.modules.iter().flat_map(named).collect()
    }

    /// The module that defines what `path` names in `module`, if that is ours.
    fn resolve(&self, module: &Module, path: &[String]) -> Option<Module> {
        let (first, rest) = path.split_first()?;
        let mut found = match first.as_str() {
            "crate" => self.crates.iter().find(|root| module.starts_with(root))?.clone(),
            "super" => module[..module.len() - 1].to_vec(),
            "self" => module.clone(),
            name => match name.strip_prefix("rocinject_") {
                Some(name) => self.crates.iter().find(|root| root.last().unwrap() == name)?.clone(),
                None => Some([module, &path[..1]].concat()).filter(|child| self.modules.contains_key(child))?,
            },
        };
        for name in rest {
            let child = [&found[..], std::slice::from_ref(name)].concat();
            if name == "super" {
                found.pop();
            } else if self.modules.contains_key(&child) {
                found = child;
            } else {
                return self.reexport(&found, name).or(Some(found));
            }
        }
        Some(found)
    }

    fn reexport(&self, module: &Module, name: &String) -> Option<Module> {
        let statements = self.modules.get(module)?.split(';').filter_map(|text| text.trim().strip_prefix("pub use "));
        let path = statements.flat_map(paths).find(|path| path.last() == Some(name))?;
        self.resolve(module, &path).filter(|origin| origin.starts_with(module))
    }

    /// The imports, each as one between two modules of the same directory.
    fn imports_among_siblings(&self) -> BTreeMap<(Module, Module), String> {
        let between = |(from, to): (Module, Module)| {
            let depth = from.iter().zip(&to).position(|(left, right)| left != right)?;
            Some((
                (from[..=depth].to_vec(), to[..=depth].to_vec()),
                format!("{} uses {}", from.join("/"), to.join("/")),
            ))
        };
        self.imports().into_iter().filter_map(between).collect()
    }
}

fn code(text: &str) -> String {
    let text = text.split("#[cfg(test)]\nmod tests").next().unwrap();
    let outside_strings = |line: &str| line.split("//").next().unwrap().split('"').step_by(2).collect::<String>();
    text.lines().map(outside_strings).collect::<Vec<_>>().join("\n")
}

/// Every path of two or more names, with the braces of a `use` expanded.
fn paths(code: &str) -> Vec<Vec<String>> {
    // From here on `@` opens a list of paths, and `#` joins two names.
    let spaced = code.replace(['@', '#'], " ").replace("::{", " @ ").replace("::", " # ").replace('}', " } ");
    let (mut found, mut prefixes, mut path, mut continues) = (Vec::new(), vec![Vec::new()], Vec::new(), false);
    for token in spaced.split(|letter: char| !letter.is_alphanumeric() && !"_@#}".contains(letter)) {
        match token {
            "" => {}
            "#" => continues = true,
            "@" => prefixes.push(std::mem::take(&mut path)),
            "}" if prefixes.len() > 1 => drop(prefixes.pop()),
            word => {
                if !std::mem::take(&mut continues) {
                    found.push(std::mem::replace(&mut path, prefixes.last().unwrap().clone()));
                }
                path.push(word.to_owned());
            }
        }
    }
    found.into_iter().chain([path]).filter(|path| path.len() > 1).collect()
}

/// For each directory that the page lists, the layer of each module in it. A line reads `src/cli: a -> b, c -> d`.
fn layers() -> BTreeMap<Module, usize> {
    let page = fs::read_to_string(Path::new(CHECKOUT).join("docs/internals.md")).unwrap();
    let mut layers = BTreeMap::new();
    for (directory, order) in
        page.lines().filter(|line| line.contains(" -> ")).filter_map(|line| line.strip_prefix("src")?.split_once(':'))
    {
        for (layer, names) in order.split("->").enumerate() {
            for name in names.split(',') {
                layers.insert(directory.split('/').skip(1).chain([name.trim()]).map(String::from).collect(), layer);
            }
        }
    }
    layers
}

#[test]
fn imports_run_in_the_documented_direction() {
    let (layers, mut faults) = (layers(), Vec::new());
    let is_listed = |module: &Module| layers.keys().any(|other| other[..other.len() - 1] == module[..module.len() - 1]);
    let imports = Source::read().imports_among_siblings();
    assert!(imports.keys().filter(|(from, _)| layers.contains_key(from)).count() > 40, "too few imports were found");
    for ((from, to), example) in imports.iter().filter(|((from, _), _)| is_listed(from)) {
        match (layers.get(from), layers.get(to)) {
            (Some(from), Some(to)) if from < to => {}
            (Some(_), Some(_)) => faults.push(format!("{example}, which is not to its right")),
            _ => faults.push(format!("{example}, and the page does not list both")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn no_modules_import_one_another_in_a_circle() {
    let mut imports = Source::read().imports_among_siblings();
    // An import can be part of a circle only if others lead to its start and on from its end.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = imports.keys().cloned().unzip();
        let count = imports.len();
        imports.retain(|(from, to), _| used.contains(from) && users.contains(to));
        if imports.len() == count {
            break;
        }
    }
    assert!(imports.is_empty(), "{}", imports.into_values().collect::<Vec<_>>().join("\n"));
}

#[test]
fn paths_are_found_in_uses_and_in_code() {
    let code = code("use crate::{a, b::{self, C}};\nfn f(x: Vec<super::d::E>) { g::h(\"i::j\") } // k::l");
    let found: Vec<_> = paths(&code).iter().map(|path| path.join(" ")).collect();
    assert_eq!(found, ["crate a", "crate b self", "crate b C", "super d E", "g h"]);
}
