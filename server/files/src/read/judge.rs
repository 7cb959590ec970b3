//! Judges named columns by their content too, and finds the doubts that must stop an import.

use super::guess::{Content, Kind};
use super::{Column, Layout, ReadError};

/// These may stand for the short URL as well as for the target.
const ANY_URL: [&str; 5] = ["url", "link", "href", "urls", "links"];
/// Beside a column with a plainer name, these are something other than the code.
const LOOSE_CODES: [&str; 4] = ["key", "address", "path", "short"];

impl Layout {
    pub(super) fn judge(&mut self, contents: &[Content<'_>]) {
        let names = self.bare_names();
        let has_urls = |place: usize| contents[place].kind == Kind::Url;
        let is_target = |place: usize| {
            has_urls(place) && Column::Url.known_names().any(|name| name == names[place])
        };
        let has_target = (0..names.len()).any(is_target);
        self.take(&Column::known_names, &|_, column, place| {
            let content = &contents[place];
            match (column, &*names[place]) {
                // As with `target`, which may be `_blank`.
                (Column::Url, _) => !has_target || content.has_any_url(),
                (Column::Code, "code") | (Column::Enabled, _) if content.has_statuses() => false,
                (Column::Code, name) if LOOSE_CODES.contains(&name) && content.has_phrases() => {
                    false
                }
                (Column::Code, _) => !has_urls(place),
                _ => true,
            }
        });
        self.take(
            &Column::doubtful_names,
            &|layout, column, place| match column {
                Column::RedirectStatus => contents[place].has_statuses(),
                Column::Url => has_urls(place),
                _ if layout.has_code() => false,
                Column::ShortUrl => has_urls(place) && contents[place].hosts() <= 3,
                _ => names[place] == "jsonkey" || contents[place].has_paths(),
            },
        );
        // Between `url` and `link`, only the content tells.
        if let (Some(long), Some(short)) =
            (self.place_of(Column::Url), self.place_of(Column::ShortUrl))
            && [long, short]
                .iter()
                .all(|&place| ANY_URL.contains(&&*names[place]) && !self.is_given[place])
            && self.is_shorter(contents, long, short) == Some(true)
        {
            (self.columns[long].1, self.columns[short].1) =
                (Some(Column::ShortUrl), Some(Column::Url));
        }
    }

    /// Whether the first of two columns of URLs has the short ones. None if either could.
    fn is_shorter(&self, contents: &[Content<'_>], one: usize, other: usize) -> Option<bool> {
        let codes = self.place_of(Column::Code).map(|place| &contents[place]);
        let sign = |place: usize| {
            let has_codes = codes.is_some_and(|codes| contents[place].ends_with(codes));
            (has_codes, contents[place].looks_short())
        };
        (sign(one) != sign(other)).then(|| sign(one) > sign(other))
    }

    pub(super) fn check(&self, contents: &[Content<'_>]) -> Result<(), ReadError> {
        let (names, places) = (self.bare_names(), 0..self.columns.len());
        let name = |place: usize| &self.columns[place].0;
        let Some(target) = self.place_of(Column::Url) else {
            let all = Vec::from_iter(places.map(|place| name(place).as_str())).join(", ");
            let fix = format!("name one with --column NAME=url. It has: {all}");
            let place = contents
                .iter()
                .position(|content| content.kind == Kind::Url);
            return Err(self.unclear(place, "no column is known to hold the targets".into(), fix));
        };
        let other_urls = places
            .clone()
            .find(|&place| self.is_free(place) && contents[place].kind == Kind::Url);
        if let Some(place) =
            other_urls.filter(|_| contents[target].has_paths() && !self.is_given[target])
        {
            let cause = format!(
                "`{}` holds paths, and `{}` may hold the targets",
                name(target),
                name(place)
            );
            let fix = format!(
                "use --column {}=url --column {}=code",
                self.handle(place),
                self.handle(target)
            );
            return Err(self.unclear(Some(place), cause, fix));
        }
        let is_loose = |place: usize| ANY_URL.contains(&&*names[place]) && !self.is_given[place];
        let rival = places.clone().find(|&place| match self.columns[place].1 {
            _ if !is_loose(target)
                || contents[place].kind != Kind::Url
                || self.source.is_some() =>
            {
                false
            }
            Some(Column::ShortUrl) => {
                is_loose(place)
                    && self.is_shorter(contents, target, place).is_none()
                    && contents[target].mean_length() < contents[place].mean_length()
            }
            None if self.has(Column::ShortUrl) || !self.is_free(place) => false,
            None => match self.place_of(Column::Code) {
                Some(codes) => contents[target].ends_with(&contents[codes]),
                None => self.is_shorter(contents, target, place) == Some(true),
            },
            Some(_) => false,
        });
        if let Some(place) = rival {
            let cause = format!(
                "`{}` may hold the short URLs, and `{}` the targets",
                name(target),
                name(place)
            );
            let fix = format!(
                "name the targets with --column {}=url or --column {}=url",
                self.handle(place),
                self.handle(target)
            );
            return Err(self.unclear(Some(place), cause, fix));
        }
        if self.has(Column::ShortUrl) {
            return Ok(());
        }
        let is_named_code = |place: usize| {
            Column::Code
                .known_names()
                .any(|known| known == names[place] && !LOOSE_CODES.contains(&known))
        };
        if let Some(code) = self.place_of(Column::Code) {
            let is_rival = |&place: &usize| {
                self.is_free(place)
                    && !self.is_given[code]
                    && is_named_code(place)
                    && contents[place].differs_from(&contents[code])
            };
            return places.clone().find(is_rival).map_or(Ok(()), |place| {
                let cause = format!(
                    "both `{}` and `{}` may hold the codes",
                    name(code),
                    name(place)
                );
                let fix = format!(
                    "use --column {}=FIELD with code, custom_links or ignore",
                    self.handle(place)
                );
                Err(self.unclear(Some(place), cause, fix))
            });
        }
        // To give these rows new codes would break every short link that is already in print.
        let doubt = places.clone().find_map(|place| match contents[place].kind {
            _ if self.is_given[place] => None,
            _ if names[place] == "code" && contents[place].kind != Kind::Empty => {
                Some((place, "code"))
            }
            Kind::Code if self.is_free(place) || names[place] == "name" => Some((place, "code")),
            Kind::Number if self.is_free(place) && contents[place].are_distinct() => {
                Some((place, "code"))
            }
            Kind::Url if self.is_free(place) => Some((place, "short_url")),
            _ => None,
        });
        doubt.map_or(Ok(()), |(place, field)| {
            let cause = format!("no column is known to hold the codes, but `{}` might", name(place));
            let (handle, other) = (self.handle(place), self.columns[place].1.map_or("ignore", Column::name));
            let fix = format!("use --column {handle}={field}, or --column {handle}={other} to give the links new codes");
            Err(self.unclear(Some(place), cause, fix))
        })
    }
}
