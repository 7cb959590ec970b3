//! The fields that a column can be, and the names that files in general give them.

use std::sync::LazyLock;

use hopwire_core::link::Row;
use serde::Serialize;

macro_rules! columns {
    ($($column:ident = $own:literal: $names:literal $(or $doubtful:literal)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Column { $($column),* }

        impl Column {
            pub const ALL: &[Self] = &[$(Self::$column),*];
            pub const NAMES: &[&str] = &[$($own),*];

            /// A field takes the first of these that the file has, and that no field above it has taken.
            pub(super) fn known_names(self) -> std::str::SplitWhitespace<'static> {
                [$($names),*][self as usize].split_whitespace()
            }

            /// These have other meanings too, and count only if the column's content fits.
            pub(super) fn doubtful_names(self) -> std::str::SplitWhitespace<'static> {
                [$(concat!($($doubtful)?)),*][self as usize].split_whitespace()
            }
        }
    };
}

// Our own name, then those that are looked for. Case, spaces and punctuation do not count.
columns! {
    Url = "url": "longurl destinationurl destination originalurl targeturl target longlink originallink
        destinationlink redirecturl redirectto fullurl newurl url href link urls links" or "to long",
    ShortUrl = "short_url": "shorturl shortlink bitlink shortenedurl shortenedlink link url"
        or "short source sourceurl from oldurl address alias code slug key path id",
    CustomUrls = "custom_links": "customlinks customlink custombitlinks custombitlink customurl",
    Code = "code": "code shortcode keyword slug alias customslug customalias backhalf slashtag key address
        path short" or "source sourceurl from oldurl request jsonkey",
    Domain = "domain": "domain shortdomain host hostname",
    Title = "title": "title linktitle name description",
    Tags = "tags": "tags tag labels",
    CreatedAt = "created_at": "createdat datecreated created creationdate createddate createdon timestamp date",
    Clicks = "clicks": "clicks totalclicks clickcount visits visitcount visitscount engagements
        totalengagements hits",
    Owner = "owner": "owner",
    Enabled = "enabled": "enabled isenabled active isactive status",
    Disabled = "disabled": "disabled isdisabled disabledat blocked banned deleted isdeleted deletedat",
    StartsAt = "starts_at": "startsat validsince validfrom startdate",
    ExpiresAt = "expires_at": "expiresat expires expirein expiry expirydate expirytime expiration
        expirationdate validuntil",
    MaxClicks = "max_clicks": "maxclicks maxvisits clicklimit",
    ClicksSpent = "clicks_spent": "clicksspent",
    PasswordHash = "password_hash": "passwordhash",
    HasPassword = "has_password": "haspassword password secretkey",
    RedirectStatus = "redirect_status": "redirectstatus"
        or "code status type statuscode httpcode httpstatus redirecttype redirectcode actioncode",
    ForwardQuery = "forward_query": "forwardquery",
    ForwardPath = "forward_path": "forwardpath",
    Rules = "rules": "rules",
    IosUrl = "ios_url": "iosurl",
    AndroidUrl = "android_url": "androidurl",
    DesktopUrl = "desktop_url": "desktopurl",
    CountryUrls = "country_urls": "countryurls",
    Variants = "variants": "variants",
    VariantsUntil = "variants_until": "variantsuntil",
    ExpiredUrl = "expired_url": "expiredurl",
    HasRules = "has_rules": "hasrules",
    IsPattern = "is_pattern": "ispattern regex",
    IsAlias = "is_alias": "isalias",
}

impl Column {
    /// The column of each of a link's declared fields, in their order.
    pub(super) fn of_declared_fields() -> &'static [Self] {
        static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
            let columns =
                Option::from_iter(Row::default().fields().map(|(name, _)| Column::named(name)));
            columns.expect("each has a row in the table above")
        });
        &COLUMNS
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|column| folded(column.name()) == folded(name))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether several columns can be this one, each adding to it.
    pub(super) fn may_repeat(self) -> bool {
        matches!(
            self,
            Self::CustomUrls | Self::Enabled | Self::Disabled | Self::HasPassword
        )
    }
}

impl Serialize for Column {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

pub(super) fn folded(name: &str) -> String {
    let mut name = name.to_lowercase();
    name.retain(char::is_alphanumeric);
    name
}
