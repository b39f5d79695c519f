//! The `{-# ... #-}` section that may end a file.

use std::sync::Arc;

use super::cursor::Cursor;
use crate::{Result, Source};

/// The string that follows `key:` in the file's metadata.
pub fn metadata_string(source: &Arc<Source>, key: &str) -> Result<Option<String>> {
    let text = source.text().unwrap_or_default();
    let is_metadata = |&start: &usize| text[start..].trim_start_matches([' ', '\t']).starts_with("{-#");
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

/// Reads the metadata that comes next, and gives the text of each dialect's resources, such as the bytes of a
/// `dense_resource`. The rest, such as a reproducer's pipeline, is for the tool that reads the file.
pub(super) fn dialect_resources<'s>(cursor: &mut Cursor<'s>) -> Result<Vec<&'s str>> {
    let mut resources = vec![];
    cursor.expect("{-#")?;
    while !cursor.eat("#-}") {
        let key = cursor.identifier("a key or '#-}'")?;
        cursor.expect(":")?;
        if !cursor.peek("{") {
            return Err(cursor.expected("'{'"));
        }
        let text = cursor.bracketed()?.trim();
        resources.extend((key == "dialect_resources" && !text.is_empty()).then_some(text));
        cursor.eat(",");
    }
    Ok(resources)
}
