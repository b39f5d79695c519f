//! The texts of all steps. Most lines live through many passes, so each is stored once.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use keelback_ir::{Loc, Source, Span};
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use crate::workbench::{shortened, source_text};

/// Stands for no op or no place.
pub(super) const NONE: i64 = -1;

/// Rows, as runs of a first number and a count.
pub(super) type Runs = Vec<[usize; 2]>;

#[derive(Default)]
pub(super) struct Listing {
    texts: IndexSet<String, FxBuildHasher>,
    /// A text, an op and a place.
    rows: IndexSet<(usize, i64, i64), FxBuildHasher>,
    /// A file, a span, and the place of the call that it was inlined at.
    places: IndexSet<(usize, Span, i64), FxBuildHasher>,
    files: IndexMap<String, Arc<Source>>,
}

impl Listing {
    pub(super) fn text(&mut self, text: &str) -> usize {
        let text = shortened(text);
        self.texts.get_index_of(&*text).unwrap_or_else(|| self.texts.insert_full(text.into_owned()).0)
    }

    pub(super) fn place(&mut self, loc: &Loc) -> i64 {
        let frames: Vec<_> = loc.frames().filter_map(|frame| frame.source().zip(frame.span())).collect();
        frames.into_iter().rfold(NONE, |caller, (source, span)| {
            let known = self.files.get_index_of(source.name());
            let file = known.unwrap_or_else(|| self.files.insert_full(source.name().to_owned(), source.clone()).0);
            self.places.insert_full((file, span, caller)).0 as i64
        })
    }

    /// The file that a line table calls `name`, with or without its folder.
    pub(super) fn file_named(&self, name: &str) -> Option<&Arc<Source>> {
        let same_end = |known: &&Arc<Source>| std::path::Path::new(known.name()).ends_with(name);
        self.files.get(name).or_else(|| self.files.values().find(same_end))
    }

    pub(super) fn add_row(&mut self, runs: &mut Runs, line: &str, op: i64, loc: &Loc) {
        let row = (self.text(line), op, self.place(loc));
        let row = self.rows.insert_full(row).0;
        match runs.last_mut() {
            Some([first, count]) if *first + *count == row => *count += 1,
            _ => runs.push([row, 1]),
        }
    }

    pub(super) fn to_json(&self) -> Value {
        let file = |source: &Arc<Source>| json!({ "name": source.name(), "text": source_text(source) });
        let place = |&(file, span, caller): &(usize, Span, i64)| {
            json!([file, span.line, span.column, span.end_line, span.end_column, caller])
        };
        json!({
            "texts": Vec::from_iter(&self.texts),
            "rowText": Vec::from_iter(self.rows.iter().map(|row| row.0)),
            "rowOp": Vec::from_iter(self.rows.iter().map(|row| row.1)),
            "rowPlace": Vec::from_iter(self.rows.iter().map(|row| row.2)),
            "places": Vec::from_iter(self.places.iter().map(place)),
            "files": Vec::from_iter(self.files.values().map(file)),
        })
    }
}
