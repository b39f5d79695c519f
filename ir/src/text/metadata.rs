//! The `{-# ... #-}` section that may end a file.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::{Result, Source};

/// The string that follows `key:` in the file's metadata.
#[doc(hidden)]
pub fn metadata_string(source: &Arc<Source>, key: &str) -> Result<Option<String>> {
    let text = source.text().unwrap_or_default();
    let is_metadata = |&start: &usize| text[start..].starts_with("{-#");
    let Some(start) = source.line_starts().iter().copied().rfind(is_metadata) else { return Ok(None) };
    let mut cursor = Cursor::new(source, start..text.len());
    while let Some(next) = cursor.rest().chars().next() {
        match cursor.word() {
            Some(word) if word == key && cursor.eat(":") => return cursor.string().map(Some),
            Some(_) => {}
            None if next == '"' => _ = cursor.bytes()?,
            None => _ = cursor.advance(next.len_utf8()),
        }
    }
    Ok(None)
}
