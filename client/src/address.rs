//! Where a node is.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{percent_decode_str, percent_encode_byte};
use tonic::transport::Uri;
use tpucache_core::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Unix(PathBuf),
    Tcp(TcpAddress),
}

/// `HOST:PORT`, which may be typed after `http://`, `https://` or `grpc://`.
#[derive(Clone, Debug, PartialEq)]
pub struct TcpAddress {
    pub host_and_port: String,
    /// Whether it was `https://`. The other spellings leave TLS to the settings.
    pub needs_tls: bool,
}

/// Where `tpucache serve` keeps its data when it is given no flags.
pub fn default_data_dir() -> Result<PathBuf> {
    let missing = || Error::invalid("this user has no cache folder: set HOME or XDG_CACHE_HOME");
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("tpucache"))
}

/// The socket of that node.
pub fn default_address() -> Result<String> {
    Ok(address_in(&default_data_dir()?))
}

/// The address of the node that has this data directory, unless it was given another socket.
pub fn address_in(data_dir: &Path) -> String {
    Address::Unix(data_dir.join(tpucache_proto::local::SOCKET_NAME)).to_string()
}

pub fn parse_list(list: &str) -> Result<Vec<Address>> {
    let addresses: Vec<&str> =
        list.split(',').map(str::trim).filter(|address| !address.is_empty()).collect();
    if addresses.is_empty() {
        return Err(malformed(list));
    }
    addresses.into_iter().map(parse).collect()
}

fn parse(address: &str) -> Result<Address> {
    match address.strip_prefix("unix://").or(address.strip_prefix("unix:")) {
        Some("") => Err(malformed(address)),
        Some(path) => {
            Ok(Address::Unix(OsString::from_vec(percent_decode_str(path).collect()).into()))
        }
        None if address.starts_with('/') => Ok(Address::Unix(address.into())),
        None => address.parse().map(Address::Tcp).map_err(|_| malformed(address)),
    }
}

fn malformed(address: &str) -> Error {
    Error::invalid(format!("{address:?} is not an address: expected unix:///PATH or {TCP_FORMS}"))
}

const TCP_FORMS: &str = "HOST:PORT, which may follow http://, https:// or grpc://";

impl FromStr for TcpAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<TcpAddress> {
        let parsed = text.parse::<Uri>().ok().and_then(|uri| {
            let needs_tls = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
                None | Some("http" | "grpc") => false,
                Some("https") => true,
                Some(_) => return None,
            };
            let host = uri.host().filter(|host| (1..=255).contains(&host.len()))?;
            let host_and_port = format!("{host}:{}", uri.port_u16()?);
            let has_more = text.contains(['@', '?', '#']) || uri.path().len() > 1;
            (!has_more).then_some(TcpAddress { host_and_port, needs_tls })
        });
        parsed.ok_or_else(|| Error::invalid(format!("expected {TCP_FORMS}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Unix(path) => write!(f, "unix://{}", escaped(path)),
            Address::Tcp(address) => f.write_str(&address.host_and_port),
        }
    }
}

/// A comma would end the address, and a list of addresses is text.
fn escaped(path: &Path) -> String {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    chunks.fold(String::new(), |mut text, chunk| {
        text += &chunk.valid().replace('%', "%25").replace(',', "%2C");
        text.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
        text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tcp(host_and_port: &str, needs_tls: bool) -> Address {
        Address::Tcp(TcpAddress { host_and_port: host_and_port.into(), needs_tls })
    }

    #[test]
    fn the_usual_spellings_parse() {
        let unix = || Address::Unix("/run/a.sock".into());
        assert_eq!(
            parse_list("unix:///run/a.sock, unix:/run/a.sock,/run/a.sock,cache:7700,[::1]:7700,"),
            Ok(vec![unix(), unix(), unix(), tcp("cache:7700", false), tcp("[::1]:7700", false)])
        );
        assert_eq!(
            parse_list("http://a:1/,GRPC://[::1]:2,https://c:3"),
            Ok(vec![tcp("a:1", false), tcp("[::1]:2", false), tcp("c:3", true)])
        );
    }

    #[test]
    fn any_path_comes_back_from_its_address() {
        let path = OsString::from_vec(b"/home/Lovelace, Ada/100%2C/\xff\xc3\xa9".into());
        let address = Address::Unix(path.into());
        assert_eq!(parse_list(&address.to_string()), Ok(vec![address]));
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for address in [
            "",
            "cache",
            "cache:",
            "cache:http",
            "cache:70000",
            ":7700",
            "http://cache",
            "http://cache:7700/path",
            "https://user@cache:7700",
            "ftp://cache:7700",
            "unix://",
        ] {
            assert_eq!(parse_list(address), Err(malformed(address)));
        }
    }
}
