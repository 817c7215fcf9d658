//! Takes the objects out of a static library.

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;

/// The archive's members in their order, without its tables of symbols and of long names.
pub(crate) fn objects(archive: &[u8]) -> Option<Vec<&[u8]>> {
    let mut objects = Vec::new();
    let mut rest = archive.strip_prefix(MAGIC)?;
    while let Some((header, body)) = rest.split_at_checked(HEADER_SIZE) {
        let size: usize = str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
        // An object with a long name is `/123`, by the name's offset in that table.
        let is_table = header[0] == b'/' && !header[1].is_ascii_digit();
        if !is_table {
            objects.push(body.get(..size)?);
        }
        rest = body.get(size.next_multiple_of(2)..).unwrap_or_default();
    }
    Some(objects)
}
