//! Other shorteners, as data: how their files are known, what their own names mean, and what their
//! links do without saying so. Names are in lower case, with only letters and digits. The general
//! names of `columns.rs` hold for each as well.

use serde::Serialize;

use super::Column::{self, *};
use super::columns::folded;

#[derive(Debug)]
pub struct Source {
    pub name: &'static str,
    /// A file is this product's if it has all the names of one of these.
    signs: &'static [&'static str],
    pub(super) fields: &'static [(&'static str, Column)],
    /// Names that look as if they closed a link, and do not.
    pub(super) harmless: &'static str,
    /// How the name of its table of links ends, and that table's columns in order.
    table: Option<(&'static str, &'static str)>,
    pub(super) opens_in_any_case: bool,
    /// These two hold unless a column says otherwise.
    pub(super) forwards_query: bool,
    pub(super) forwards_path: bool,
    /// A target that has this in it is filled in for each visit.
    pub(super) template_mark: Option<&'static str>,
}

const OTHER: Source = Source {
    name: "other",
    signs: &[],
    fields: &[],
    harmless: "",
    table: None,
    opens_in_any_case: false,
    forwards_query: false,
    forwards_path: false,
    template_mark: None,
};

pub(super) const NETLIFY: Source = Source {
    name: "Netlify",
    forwards_query: true,
    ..OTHER
};
pub(super) const NGINX: Source = Source {
    name: "nginx",
    opens_in_any_case: true,
    ..OTHER
};

#[rustfmt::skip]
static ALL: [Source; 12] = [
    Source {
        name: "Bitly",
        signs: &["bitlink", "longurl link aggregatelink", "longurl link custombitlinks"],
        fields: &[("keywordlink", CustomUrls), ("deeplinks", HasRules)],
        harmless: "private",
        ..OTHER
    },
    Source {
        name: "Chhoto",
        signs: &["shortlink longlink hits"],
        fields: &[("shortlink", Code)],
        ..OTHER
    },
    Source {
        name: "Dub",
        signs: &["shortlink destinationurl", "key url shortlink"],
        fields: &[
            ("ios", IosUrl), ("android", AndroidUrl), ("geo", CountryUrls),
            ("testvariants", Variants), ("testcompletedat", VariantsUntil),
        ],
        opens_in_any_case: true,
        forwards_query: true,
        ..OTHER
    },
    Source {
        name: "golink",
        signs: &["short long lastedit"],
        fields: &[("long", Url)],
        opens_in_any_case: true,
        forwards_query: true,
        forwards_path: true,
        template_mark: Some("{{"),
        ..OTHER
    },
    Source { name: "Kutt", signs: &["address target banned"], harmless: "bannedbyid", ..OTHER },
    Source {
        name: "Polr",
        signs: &["shorturl longurl secretkey isdisabled"],
        fields: &[("shorturl", Code)],
        table: Some(("links", "id short_url long_url ip creator clicks secret_key is_disabled is_custom
            is_api created_at updated_at long_url_hash")),
        ..OTHER
    },
    Source {
        name: "Shlink",
        signs: &["shortcode shorturl longurl datecreated", "shortcode shorturl longurl createdat visits", "shortcode longurl metamaxvisits"],
        fields: &[
            ("visitssummarytotal", Clicks), ("metavalidsince", StartsAt), ("metavaliduntil", ExpiresAt),
            ("metamaxvisits", MaxClicks), ("devicelongurlsios", IosUrl), ("devicelongurlsandroid", AndroidUrl),
            ("devicelongurlsdesktop", DesktopUrl), ("hasredirectrules", HasRules),
        ],
        forwards_query: true,
        ..OTHER
    },
    Source {
        name: "Sink",
        signs: &["id slug url createdat updatedat", "slug url redirectwithquery"],
        fields: &[
            ("redirectwithquery", ForwardQuery), ("apple", IosUrl), ("google", AndroidUrl), ("geo", CountryUrls),
            // It shows a warning before such a link.
            ("unsafe", Disabled),
        ],
        ..OTHER
    },
    Source {
        name: "YOURLS",
        signs: &["keyword url timestamp ip", "shorturl url timestamp ip"],
        table: Some(("url", "keyword url title timestamp ip clicks")),
        ..OTHER
    },
    NETLIFY,
    NGINX,
    OTHER,
];

impl Source {
    pub fn all() -> &'static [Self] {
        &ALL
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        let names = || Vec::from_iter(ALL.iter().map(|source| source.name)).join(", ");
        let source = ALL
            .iter()
            .find(|source| source.name.eq_ignore_ascii_case(name));
        source.ok_or_else(|| format!("expected one of {}", names()))
    }

    /// `names` are folded.
    pub(super) fn with_columns(names: &[String]) -> Option<&'static Self> {
        let has_all = |signs: &&str| {
            signs
                .split(' ')
                .all(|sign| names.iter().any(|name| name == sign))
        };
        ALL.iter().find(|source| source.signs.iter().any(has_all))
    }

    /// The columns of each table of links that is known.
    pub(super) fn tables() -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let tables = ALL.iter().filter_map(|source| source.table);
        tables.map(|(ending, columns)| {
            (
                ending,
                columns.split_whitespace().map(String::from).collect(),
            )
        })
    }

    /// For a dump that does not give them.
    pub(super) fn columns_of_table(table: &str) -> Option<Vec<String>> {
        let ending = table.rsplit('_').next();
        Self::tables()
            .find(|(own, _)| Some(*own) == ending)
            .map(|(_, columns)| columns)
    }

    pub(super) fn is_table_of_links(columns: &[String]) -> bool {
        let names = Vec::from_iter(columns.iter().map(|name| folded(name)));
        Self::with_columns(&names).is_some_and(|source| source.table.is_some())
    }

    /// What a user should know, if its links get anything that the file does not show.
    pub(super) fn note(&self) -> Option<String> {
        let habits = [
            (
                self.opens_in_any_case,
                "open in any case (here they are in lower case)",
            ),
            (self.forwards_query, "pass a visit's query on"),
            (self.forwards_path, "pass the rest of its path on"),
        ];
        let habits = Vec::from_iter(
            habits
                .into_iter()
                .filter_map(|(is_so, habit)| is_so.then_some(habit)),
        );
        (!habits.is_empty()).then(|| {
            format!(
                "Read as a file of {}, whose links {}.",
                self.name,
                habits.join(" and ")
            )
        })
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}
