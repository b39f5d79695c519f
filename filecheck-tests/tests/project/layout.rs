//! Which folders of `passes/src` use which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex_lite::Regex;
use walkdir::WalkDir;

use crate::repository;

const OPTIMISATIONS: [&str; 5] = ["arithmetic", "loops", "memory", "threads", "transform"];

/// For each module of the crate's root, the others that it reaches, at any remove.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let (root, word) = (repository("passes/src"), Regex::new(r"\w+").unwrap());
    let library = fs::read_to_string(root.join("lib.rs")).unwrap();
    // Each name in the root, with the module that it comes from.
    let mut homes = BTreeMap::new();
    for found in Regex::new(r"(?m)^(?:pub )?(?:mod|use) (\w+)([^;{]*(?:\{[^}]*\})?);").unwrap().captures_iter(&library)
    {
        let names = word.find_iter(&found[2]).map(|name| name.as_str()).chain([&found[1]]);
        homes.extend(names.map(|name| (name.to_owned(), found[1].to_owned())));
    }
    let (path, mut uses) = (Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap(), BTreeMap::<_, BTreeSet<_>>::new());
    for file in WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        let top = file.path().strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let (user, text) = (top.trim_end_matches(".rs"), fs::read_to_string(file.path()).unwrap());
        for line in text.split(';').map(|statement| statement.lines().filter(|it| !it.trim().starts_with("//"))) {
            let code: String = line.collect();
            let names = path.find_iter(&code).flat_map(|found| word.find_iter(found.as_str()));
            let used = names.filter_map(|name| homes.get(name.as_str())).filter(|home| *home != user);
            uses.entry(user.to_owned()).or_default().extend(used.cloned());
        }
    }
    for _ in 0..uses.len() {
        let direct = uses.clone();
        for used in uses.values_mut() {
            used.extend(used.clone().iter().filter_map(|it| direct.get(it)).flatten().cloned());
        }
    }
    uses
}

#[test]
fn the_folders_of_passes_use_each_other_in_no_circle() {
    let dependencies = dependencies();
    assert!(dependencies["loops"].contains("transform") && dependencies["loops"].contains("manager"));
    for (folder, used) in &dependencies {
        assert!(!used.contains(folder), "'{folder}' uses itself by way of one of {used:?}");
    }
}

#[test]
fn what_every_kernel_needs_uses_no_optimisation() {
    let dependencies = dependencies();
    for folder in ["lower", "check", "untyped"] {
        let found = OPTIMISATIONS.iter().find(|&&optimisation| dependencies[folder].contains(optimisation));
        assert_eq!(found, None, "'{folder}' uses an optimisation");
    }
}
