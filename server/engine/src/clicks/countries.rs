//! Countries from a file in MaxMind's format.

use std::net::IpAddr;
use std::path::Path;

use anyhow::Context;
use hopwire_base::leak;
use hopwire_core::clicks::Country;
use maxminddb::{Reader, path};

/// Each thread takes a clone, and they share the file.
#[derive(Clone)]
pub struct Countries {
    reader: &'static Reader<Vec<u8>>,
    /// By the record's place in the file. Many networks share one, and decoding it is the slow part.
    known: ahash::AHashMap<usize, Option<Country>>,
}

impl Countries {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let reader = Reader::open_readfile(file).with_context(|| {
            format!(
                "cannot read --country-file {} as an unpacked .mmdb file",
                file.display()
            )
        })?;
        Ok(Self {
            reader: leak(reader),
            known: Default::default(),
        })
    }

    pub fn locate(&mut self, address: IpAddr) -> Option<Country> {
        let record = self.reader.lookup(address).ok()?;
        *self.known.entry(record.offset()?).or_insert_with(|| {
            // As MaxMind and DB-IP, IPinfo and ip-location-db, and older IPinfo files have it.
            let fields = [
                &path!["country", "iso_code"][..],
                &path!["country_code"],
                &path!["country"],
            ];
            fields.iter().find_map(|field| {
                Country::parse(record.decode_path::<&str>(field).ok()??.as_bytes())
            })
        })
    }
}
