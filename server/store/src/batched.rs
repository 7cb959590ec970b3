//! Statements that run for many rows of values. Each is declared by its parts, from which it gets
//! two texts: one for a single row, which SQLite repeats, and one that takes an array for each
//! parameter, so that Postgres does all rows in one statement and one snapshot.

use super::{Sql, Value};

/// The type of a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Text,
    Blob,
}

/// The form of a statement that takes arrays.
pub struct OverArrays {
    pub text: String,
    pub types: Vec<Type>,
}

pub struct Batched<const N: usize> {
    single: String,
    over_arrays: OverArrays,
}

impl<const N: usize> Batched<N> {
    /// `computed` names further columns with the SQL that fills them, and `ending` follows the values.
    pub fn insert(
        table: &str,
        columns: [(&str, Type); N],
        computed: &[(&str, &str)],
        ending: &str,
    ) -> Self {
        let names = columns.iter().map(|(name, _)| name);
        let names = Vec::from_iter(names.chain(computed.iter().map(|(name, _)| name)).copied());
        let start = format!("INSERT INTO {table} ({})", names.join(", "));
        let values = |prefix| {
            let computed = computed.iter().map(|(_, sql)| sql.to_string());
            Vec::from_iter(parameters::<N>(prefix).into_iter().chain(computed)).join(", ")
        };
        let types = columns.map(|(_, kind)| kind);
        Self {
            single: format!("{start} VALUES ({}) {ending}", values("$")),
            over_arrays: OverArrays {
                text: format!(
                    "{start} SELECT {} FROM {} {ending}",
                    values("given.p"),
                    given(types)
                ),
                types: types.into(),
            },
        }
    }

    /// `query` writes the text, given what to call each parameter.
    pub fn select(types: [Type; N], query: impl Fn([String; N]) -> String) -> Self {
        let (given, each) = (given(types), query(parameters("given.p")));
        Self {
            single: query(parameters("$")),
            over_arrays: OverArrays {
                // OFFSET keeps the planner to one index probe a row, whatever it guesses of the sizes.
                text: format!("SELECT found.* FROM {given}, LATERAL ({each} OFFSET 0) AS found"),
                types: types.into(),
            },
        }
    }

    pub fn rows<'a>(&'a self, rows: impl IntoIterator<Item = [Value<'a>; N]>) -> Sql<'a> {
        Sql::each(&self.single, rows).or_over_arrays(&self.over_arrays)
    }
}

fn parameters<const N: usize>(prefix: &str) -> [String; N] {
    std::array::from_fn(|place| format!("{prefix}{}", place + 1))
}

/// A table of the arrays, with a column for each.
fn given<const N: usize>(types: [Type; N]) -> String {
    let array = |(name, kind)| match kind {
        Type::Int => format!("{name}::int8[]"),
        Type::Text => format!("{name}::text[]"),
        Type::Blob => format!("{name}::bytea[]"),
    };
    let arrays = Vec::from_iter(parameters::<N>("$").into_iter().zip(types).map(array));
    format!(
        "unnest({}) AS given({})",
        arrays.join(", "),
        parameters::<N>("p").join(", ")
    )
}

/// A [`Batched`] with these parameters, which is put together once.
macro_rules! once {
    ($($name:ident)+, $statement:expr) => {{
        static STATEMENT: std::sync::LazyLock<$crate::Batched<{ [$(stringify!($name)),+].len() }>> =
            std::sync::LazyLock::new(|| $statement);
        &*STATEMENT
    }};
}

/// `insert!("tags", (tag: Text, link: Int), "ON CONFLICT DO NOTHING")`
macro_rules! insert {
    ($table:literal, ($($column:ident: $type:ident),+) $(, $ending:literal)?) => {
        $crate::once!($($column)+, $crate::Batched::insert(
            $table,
            [$((stringify!($column), $crate::Type::$type)),+],
            &[],
            concat!($($ending)?),
        ))
    };
}

/// `select!((link: Int), "SELECT tag FROM tags WHERE link = {link}")`
macro_rules! select {
    (($($name:ident: $type:ident),+), $($text:tt)+) => {
        $crate::once!($($name)+, $crate::Batched::select(
            [$($crate::Type::$type),+],
            |[$($name),+]| format!($($text)+),
        ))
    };
}

pub(crate) use insert;
pub(crate) use once;
pub(crate) use select;
