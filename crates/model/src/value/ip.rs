//! Addresses are stored as the 32 hexadecimal digits of their IPv6 form.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::{Error, Result};

/// The stored form of an IPv4 or IPv6 address.
pub fn parse_ip(text: &str) -> Result<String> {
    address(text).map(stored)
}

/// The first and last stored address of a CIDR block such as `10.0.0.0/8`, or of a single address.
pub fn parse_ip_range(text: &str) -> Result<RangeInclusive<String>> {
    let block = match text.split_once('/') {
        None => IpNet::from(address(text)?),
        Some((start, bits)) => {
            let start = address(start)?;
            bits.parse().ok().and_then(|bits| IpNet::new(start, bits).ok()).ok_or_else(|| {
                Error::illegal_argument(format!(
                    "[{text}] has an illegal prefix length; write a block like [10.0.0.0/8]"
                ))
            })?
        }
    };
    Ok(stored(block.network())..=stored(block.broadcast()))
}

/// The stored address after another, or `None` after the last.
pub fn next_ip(stored: &str) -> Option<String> {
    let next = u128::from_str_radix(stored, 16).ok()?.checked_add(1)?;
    Some(self::stored(Ipv6Addr::from(next).into()))
}

/// A stored address in its usual notation.
pub fn format_ip(stored: &str) -> String {
    u128::from_str_radix(stored, 16)
        .map_or_else(|_| stored.to_owned(), |bits| Ipv6Addr::from(bits).to_canonical().to_string())
}

fn address(text: &str) -> Result<IpAddr> {
    // An IPv6 address may name its interface after a percent sign.
    let bare = text.split_once('%').filter(|(bare, _)| bare.contains(':')).map_or(text, |(bare, _)| bare);
    bare.parse().map_err(|_| {
        Error::illegal_argument(format!("'{}' is not an IP string literal", &text[..text.floor_char_boundary(100)]))
    })
}

fn stored(address: IpAddr) -> String {
    let address = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    format!("{:032x}", address.to_bits())
}
