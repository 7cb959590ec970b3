//! Joins the rest of a visit's path, and its query, onto a target.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// A browser never sends these raw. All else goes on byte for byte.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'#');

/// `rest` is empty or starts with a slash.
#[inline]
pub(crate) fn write(target: &[u8], rest: &str, query: &str, out: &mut Vec<u8>) {
    if rest.is_empty() && query.is_empty() {
        return out.extend_from_slice(target);
    }
    let split = |url, mark| <[u8]>::split_at(url, memchr::memchr(mark, url).unwrap_or(url.len()));
    let (before_fragment, fragment) = split(target, b'#');
    let (base, own_query) = split(before_fragment, b'?');
    let put = |out: &mut Vec<u8>, text| {
        utf8_percent_encode(text, UNSAFE).for_each(|part| out.extend_from_slice(part.as_bytes()))
    };

    // After a host, a slash can only start or lengthen the path. Without one, as in `myapp:/`,
    // the visitor's slashes could spell a host, so nothing is added.
    let has_host = matches!(split(base, b':').1, [b':', b'/', b'/', first, ..] if *first != b'/');
    if has_host && rest.starts_with('/') {
        out.extend_from_slice(base.strip_suffix(b"/").unwrap_or(base));
        put(out, rest);
    } else {
        out.extend_from_slice(base);
    }
    out.extend_from_slice(own_query);
    match own_query {
        _ if query.is_empty() => {}
        [] => out.push(b'?'),
        [b'?'] | [.., b'&'] => {}
        _ => out.push(b'&'),
    }
    put(out, query);
    out.extend_from_slice(fragment);
}
