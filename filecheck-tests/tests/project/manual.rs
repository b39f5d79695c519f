//! The manual says what the code does.

use std::fs;

use keelback::{Compiler, reference};
use regex_lite::Regex;

use crate::repository;

/// Like the snapshots, the pages are rewritten under `INSTA_UPDATE=always`.
#[test]
fn the_references_are_current() {
    let compiler = Compiler::default();
    for (page, current) in [("passes", reference::passes(&compiler)), ("dialects", reference::dialects(&compiler))] {
        let path = repository(&format!("docs/{page}.md"));
        if std::env::var_os("INSTA_UPDATE").is_some_and(|update| update == "always") {
            fs::write(&path, &current).unwrap();
        }
        assert!(fs::read_to_string(path).unwrap() == current, "docs/{page}.md is out of date; run `cargo refresh`");
    }
}

/// A block of code that follows a link to a file is that file, or a part of it.
#[test]
fn the_tutorial_shows_code_that_is_tested() {
    let tutorial = fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let listing = Regex::new(r"(?s)\]\(\.\./([^)]+)\)[^\n]*:\n\n```\w+\n(.*?)```").unwrap();
    let mut rust_listings = 0;
    for found in listing.captures_iter(&tutorial) {
        let file = fs::read_to_string(repository(&found[1])).unwrap().replace("\"../../", "\"../keelback/");
        assert!(file.contains(&found[2]), "the tutorial's listing differs from {}", &found[1]);
        rust_listings += usize::from(found[1].ends_with(".rs"));
    }
    assert_eq!(rust_listings, tutorial.matches("```rust").count(), "some Rust in the tutorial is in no file");
    let limits = [
        ("tutorial/src/main", 15),
        ("loops/src/peel", 15),
        ("loops/src/interchange", 40),
        ("loops/src/uncoalesced", 40),
    ];
    for (file, most) in limits {
        let lines = fs::read_to_string(repository(&format!("examples/{file}.rs"))).unwrap().lines().count();
        assert!(lines <= most, "examples/{file}.rs has {lines} lines");
    }
}
