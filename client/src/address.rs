//! Where a node is.

use std::fmt;
use std::path::PathBuf;

use tonic::transport::Uri;
use tpucache_core::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Unix(PathBuf),
    Tcp(String),
}

/// Where `tpucache serve` keeps its data when it is given no flags.
pub fn default_data_dir() -> Result<PathBuf> {
    let missing = || Error::invalid("this user has no cache folder: set HOME or XDG_CACHE_HOME");
    Ok(dirs::cache_dir().ok_or_else(missing)?.join("tpucache"))
}

/// The socket of that node.
pub fn default_address() -> Result<String> {
    Ok(Address::Unix(default_data_dir()?.join(tpucache_proto::local::SOCKET_NAME)).to_string())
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
    let path = address.strip_prefix("unix://").or(address.strip_prefix("unix:"));
    if let Some(path) =
        path.or(address.starts_with('/').then_some(address)).filter(|path| !path.is_empty())
    {
        return Ok(Address::Unix(path.into()));
    }
    match address.parse::<Uri>() {
        Ok(uri) if uri.scheme().is_none() && uri.port().is_some() && uri.host() != Some("") => {
            Ok(Address::Tcp(address.into()))
        }
        _ => Err(malformed(address)),
    }
}

fn malformed(address: &str) -> Error {
    Error::invalid(format!("{address:?} is not an address: expected unix:///PATH or HOST:PORT"))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Unix(path) => write!(f, "unix://{}", path.display()),
            Address::Tcp(address) => f.write_str(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_parse() {
        let unix = || Address::Unix("/run/a.sock".into());
        assert_eq!(
            parse_list("unix:///run/a.sock, unix:/run/a.sock,/run/a.sock,cache:7700,[::1]:7700,"),
            Ok(vec![
                unix(),
                unix(),
                unix(),
                Address::Tcp("cache:7700".into()),
                Address::Tcp("[::1]:7700".into())
            ])
        );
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
            "http://cache:7700",
            "unix://",
        ] {
            assert_eq!(parse_list(address), Err(malformed(address)));
        }
    }
}
