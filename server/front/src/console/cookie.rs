//! Reading and setting cookies.

use hopwire_service::Service;
use hopwire_service::sessions::Session;
use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

pub const SESSION: &str = "hopwire_session";

/// The session that these cookies name, which may have ended.
pub fn session_in(service: &Service, cookies: &[u8]) -> Option<Session> {
    service.sessions.of_cookie(&get(cookies, SESSION)?)
}

pub fn all_in(headers: &HeaderMap) -> &[u8] {
    headers.get(COOKIE).map_or(&[], HeaderValue::as_bytes)
}

pub fn get(cookies: &[u8], name: &str) -> Option<String> {
    let mut pairs = cookies.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    let value = pairs.find_map(|pair| pair.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(percent_decode(value).decode_utf8_lossy().into())
}

pub fn set(name: &str, value: &str, seconds: i64, is_secure: bool) -> HeaderValue {
    let value = utf8_percent_encode(value, NON_ALPHANUMERIC);
    let secure = if is_secure { "; Secure" } else { "" };
    format!("{name}={value}; Path=/admin; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
        .try_into()
        .expect("it is escaped")
}

pub fn clear(name: &str) -> HeaderValue {
    set(name, "", 0, false)
}
