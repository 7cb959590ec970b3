//! `hopwire key`.

use clap::Subcommand;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::client::{Client, Failure};
use super::{fields, output};

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Make a key, and show it this once. In a pipe, it prints only the key
    #[command(after_help = "Examples:
  hopwire key create website --role creator --rate-limit 600/1m
  hopwire key create sam --owner marketing --expires-at 90d")]
    Create {
        /// No other key in use may have it
        name: String,
        /// An editor reaches only its owner's links, a creator only makes links, a viewer only reads
        #[arg(long, default_value = "editor", value_parser = ["admin", "editor", "creator", "viewer"])]
        role: String,
        /// Keys with one owner share their links [default: the key's name]
        #[arg(long)]
        owner: Option<String>,
        /// A time such as 2030-05-01T12:00:00Z, or a duration from now such as 90d
        #[arg(long, value_name = "WHEN", value_parser = fields::when)]
        expires_at: Option<Timestamp>,
        /// Requests and a period, such as 600/1m
        #[arg(long, value_name = "RATE")]
        rate_limit: Option<String>,
    },
    /// List the keys that have not been revoked
    List,
    /// Give a key a new secret. The old one stops working
    Rotate {
        /// Its name, or else its id
        key: String,
    },
    /// Revoke a key. Its owner's links stay
    Revoke {
        /// Its name, or else its id
        key: String,
    },
}

impl KeyCommand {
    pub fn run(self, client: &Client, as_json: bool) -> anyhow::Result<()> {
        let keys = client.route(&["keys"], &[]);
        let show = |key: Value| match () {
            () if as_json => output::json(&key),
            () if output::is_for_a_person() => {
                output::fields(&key, &["key", "name", "role", "owner"])?;
                output::line("Keep the key now: it cannot be shown again.")
            }
            () => output::line(output::text(&key["key"])),
        };
        let id_of = |wanted: &str| {
            let all: Value = client.get(&keys)?;
            let by = |field| {
                output::items(&all["keys"])
                    .iter()
                    .find(|key| output::text(&key[field]) == wanted)
            };
            let unknown = || Failure::new(404, format!("no key has the name or id `{wanted}`"));
            anyhow::Ok(output::text(
                &by("name").or_else(|| by("id")).ok_or_else(unknown)?["id"],
            ))
        };
        match self {
            Self::Create {
                name,
                role,
                owner,
                expires_at,
                rate_limit,
            } => {
                let key = json!({"name": name, "role": role, "owner": owner, "expires_at": expires_at, "rate_limit": rate_limit});
                let key: Value = client.send(Method::POST, &keys, &key)?;
                if key["owner_existed"] == true && !as_json {
                    let owner = output::text(&key["owner"]);
                    eprintln!(
                        "The owner `{owner}` was there already, so this key shares its links."
                    );
                }
                show(key)?;
            }
            Self::List if as_json => output::json(&client.get::<Value>(&keys)?)?,
            Self::List => {
                let fields = [
                    "id",
                    "name",
                    "role",
                    "owner",
                    "created_at",
                    "expires_at",
                    "rate_limit",
                ];
                output::table(&fields, output::items(&client.get::<Value>(&keys)?["keys"]))?;
            }
            Self::Rotate { key } => {
                let route = client.route(&["keys", &id_of(&key)?, "rotate"], &[]);
                show(client.send(Method::POST, &route, &Value::Null)?)?;
            }
            Self::Revoke { key } => {
                client.send(
                    Method::DELETE,
                    &client.route(&["keys", &id_of(&key)?], &[]),
                    &Value::Null,
                )?;
            }
        }
        Ok(())
    }
}
